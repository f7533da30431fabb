"""`export dataset`: what it holds, and what it must never hold."""

import hashlib
import json
import random

import pandas as pd
import pytest

from concelier_pipeline import Advisories, UsageError
from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, erratum, kev, osv

pytestmark = pytest.mark.filterwarnings("ignore:Records that are not known to be public")

PUBLIC = [osv("GHSA-a", cve(1), vector=HIGH), osv("GO-1", cve(1), vector=MEDIUM), osv("GHSA-b"), kev([1])]


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def descriptor_of(folder):
    return json.loads((folder / "datapackage.json").read_text())


def text_of(folder):
    frames = (pd.read_parquet(file).to_json(date_format="iso") for file in folder.glob("*.parquet"))
    return "".join([*frames, json.dumps(descriptor_of(folder))]).replace("\\/", "/").lower()


def test_the_descriptor_tells_what_the_files_hold(pipeline, tmp_path):
    repository = Repository(tmp_path / "private-folder")
    first = repository.commit("2021-03-01", {"a.json": PUBLIC[0], "b.json": PUBLIC[1]})
    second = repository.commit("2021-04-01", {"a.json": PUBLIC[0] | {"summary": "New"}})
    pipeline.backfill(mirror=repository)
    summary = concelier_json("export", "dataset", "-o", tmp_path / "now")
    descriptor = descriptor_of(tmp_path / "now")
    assert (descriptor["moment"], descriptor["digest"]) == ("2021-04-01T12:00:00.000000Z", pipeline.state().digest)
    assert [(read["repository"], read["commit"]) for read in descriptor["commits"]] == [("mirror", second)]
    assert [(source["source"], source["licenses"][0]["name"]) for source in descriptor["sources"]] == [
        ("ghsa", "CC-BY-4.0"),
        ("go", "CC-BY-4.0"),
    ]
    for resource in descriptor["resources"]:
        file, name = tmp_path / "now" / resource["path"], resource["name"]
        frame = pd.read_parquet(file)
        assert resource["hash"] == f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
        assert [field["name"] for field in resource["schema"]["fields"]] == list(frame.columns)
        assert len(frame) == summary["tables"][name] == len(Advisories().table(name))
    assert "private-folder" not in text_of(tmp_path / "now")

    Advisories(as_of="2021-03-15").export_dataset(tmp_path / "then")
    assert descriptor_of(tmp_path / "then")["commits"][0]["commit"] == first
    earlier = Pipeline(load_settings(tmp_path / "earlier")) if not pipeline.settings.store_url else None
    if earlier:
        earlier.backfill(until="2021-03-15", mirror=repository)
        Advisories(home=tmp_path / "earlier").export_dataset(tmp_path / "made-then")
        assert files_of(tmp_path / "made-then") == files_of(tmp_path / "then")


def test_in_house_records_and_judgments_change_no_byte(pipeline, tmp_path):
    pipeline.run(*PUBLIC)
    Advisories().export_dataset(tmp_path / "before")
    pipeline.run(
        osv("ACME-1", cve(1), "GHSA-b", vector=CRITICAL, summary="Secret", package="secret"),
        osv("ACME-2", cve(2), related=["GHSA-a"]),
        {"advisoryId": "GHSA-c", "source": "ghsa", "aliases": [cve(1)]},
        erratum({1: ["secret"]}),
    )
    pipeline.run(osv("GHSA-d", cve(1)), source="acme")
    pipeline.run(osv("ACME-3", cve(1)), source="go")
    pipeline.run(osv("ACME-1", cve(1), day=2))
    Advisories().decide(cve(1), "severity-disagree", acknowledge=True, why="Secret")
    with pytest.warns(UserWarning, match=r"acme \(3\), csaf-example.org \(1\), ghsa \(1\), go \(1\)"):
        Advisories().export_dataset(tmp_path / "after")
    assert files_of(tmp_path / "after") == files_of(tmp_path / "before")


@pytest.mark.parametrize("seed", range(4))
def test_the_data_set_is_that_of_a_tenant_that_never_had_the_in_house_records(seed, tmp_path):
    chance, names = random.Random(seed), ["GHSA-a", "GHSA-b", "GO-1", "GO-2", "PYSEC-1"]

    def edits(ids, linkable):
        def record(name):
            aliases = chance.sample([*linkable, cve(1), cve(2)], chance.choice([0, 1, 1, 2]))
            span = ("0", chance.choice(["1.0.0", "2.0.0"]))
            return osv(name, *aliases, vector=chance.choice([HIGH, MEDIUM]), package="widget", span=span)

        return {f"{name}.json": record(name) for name in ids}

    public, own, own_names = Repository(tmp_path / "public"), Repository(tmp_path / "own"), ["ACME-1", "ACME-2"]
    own.commit("2020-12-01", edits(own_names, names))
    for day in range(1, 13):
        own.commit(f"2021-01-{day:02}T08:00:00Z", edits(chance.sample(own_names, 1), names + own_names))
        public.commit(f"2021-01-{day:02}T09:00:00Z", edits(chance.sample(names, 3), names))
    for name, repositories in (("with", {"public": public, "own": own}), ("without", {"public": public})):
        Pipeline(load_settings(tmp_path / name)).backfill(**repositories)
        summary = Advisories(home=tmp_path / name).export_dataset(tmp_path / f"{name}-set")
    assert summary["tables"]["resolutions"]
    assert files_of(tmp_path / "with-set") == files_of(tmp_path / "without-set")


def test_what_is_asked_for_is_included(embedded, tmp_path):
    embedded.run(*PUBLIC, osv("ACME-1", cve(1)), feed="secret-feed")
    advisories, folder = Advisories(), tmp_path / "set"
    advisories.decide(cve(1), "severity-disagree", acknowledge=True, why="Our reason")
    with pytest.raises(UsageError, match="include their sources too: acme"):
        advisories.export_dataset(folder, "decisions")
    with pytest.raises(UsageError, match=r"no source or table 'acne' to include; choose from: acme, .*decisions"):
        advisories.export_dataset(folder, "acne")
    assert advisories.export_dataset(folder, ["acme", "decisions"])["digest"] == embedded.state().digest
    assert [word in text_of(folder) for word in ("acme-1", "our reason", "secret-feed")] == [True, True, False]
    advisories.export_dataset(folder)
    assert [word in text_of(folder) for word in ("acme", "our reason")] == [False, False]


def test_it_deletes_no_file_of_the_users_and_writes_no_empty_data_set(embedded, tmp_path):
    embedded.run(osv("ACME-1"))
    assert "no record is known to be public" in concelier("export", "dataset", "-o", tmp_path / "set", status=2).stderr
    assert not (tmp_path / "set").exists()
    Advisories().export_dataset(tmp_path / "set", "acme")
    (tmp_path / "set/findings.parquet").write_text("Mine")
    with pytest.raises(UsageError, match=r"holds findings\.parquet"):
        Advisories().export_dataset(tmp_path / "set", "acme")
