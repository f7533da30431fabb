"""Input that gives no observation is named, listed, and removes nothing."""

import json
import zipfile

import pytest
import zstandard

from concelier_pipeline import Advisories
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.queries.problems import open_problems, skipped_files
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.records import osv, write

ERROR = {"message": "API rate limit exceeded"}
MANY = [osv(f"GO-{number}") for number in range(30)]
SNAPSHOT = {"feed": "mirror", "snapshot": True}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def rejected(pipeline):
    with pipeline.store() as store:
        return {one.name.rpartition("/")[2]: one.cause for one in open_problems(store, "rejected")}


def skipped(pipeline):
    with pipeline.store() as store:
        return {one.name.rpartition("/")[2]: one.cause for one in skipped_files(store)}


def dismiss(pipeline, *names):
    with pipeline.open() as run:
        return observe(run, dismiss=list(map(str, names))).dismissed


def test_what_a_folder_skips_is_listed_until_its_feed_is_read_again(pipeline, tmp_path):
    folder = write(tmp_path / "in", osv("GO-1"), ERROR, {"name": "pad"})
    (folder / "notes.xls").write_text("a,b")
    observed = pipeline.run(folder).observed
    assert (observed.added, observed.skipped, observed.rejected) == (1, 3, 0)
    assert [("00001.json" in line, "API error" in line) for line in observed.warnings] == [(True, True)]
    assert skipped(pipeline).keys() == {"00001.json", "00002.json", "notes.xls"}
    pipeline.run(replay=True)
    pipeline.run(osv("GO-2"), feed="other")
    assert "its name is not" in skipped(pipeline)["notes.xls"]
    (folder / "notes.xls").unlink()
    pipeline.run(folder)
    assert skipped(pipeline).keys() == {"00001.json", "00002.json"}


def test_a_folder_or_archive_with_no_advisory_is_rejected_until_it_has_one(pipeline, tmp_path):
    folder = write(tmp_path / "in", {"ghsa_id": "GHSA-1"})
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("advisories.csv", "a,b")
    (tmp_path / "empty").mkdir()
    observed = pipeline.run(folder, tmp_path / "in.zip", tmp_path / "empty").observed
    assert observed.skipped_by_name == [f"{tmp_path}/empty: it holds no files"]
    assert rejected(pipeline).keys() == {"in", "in.zip"}
    assert "GitHub's API" in rejected(pipeline)["in"]
    pipeline.run(write(folder, osv("GO-1")))
    assert rejected(pipeline).keys() == {"in.zip"}


def test_a_dismissed_rejection_stays_closed_until_its_bytes_change(pipeline, tmp_path):
    folder = write(tmp_path / "in", [osv("GO-1"), 42], osv("GO-2", modified=None))
    (folder / "cut.zip").write_bytes(b"PK\x03\x04")
    pipeline.run(folder)
    with pytest.raises(NotFoundError, match="no open rejection"):
        dismiss(pipeline, tmp_path / "i")
    assert dismiss(pipeline, folder / "00000.json#2") == 1
    assert dismiss(pipeline, folder) == 2
    assert rejected(pipeline) == {}
    pipeline.run(folder, replay=True)
    # An archive's bytes are not kept, so this may be another broken download.
    assert rejected(pipeline).keys() == {"cut.zip"}
    pipeline.run(write(folder, [osv("GO-1"), 43]))
    assert rejected(pipeline).keys() == {"cut.zip", "00000.json#2"}


def test_rejections_and_skipped_files_through_the_command_python_and_a_dump(tmp_path, monkeypatch):
    folder = write(tmp_path / "in", osv("GO-1"), {"name": "pad"})
    error, empty = sorted(write(tmp_path / "named", ERROR, []).iterdir())
    done = concelier("run", folder, error, empty, status=3)
    assert f"rejected: {error}: it seems to be a saved API error" in done.stderr
    assert f"skipped: {empty}: it is an empty list" in done.stderr
    assert "concelier status --skipped --tenant default" in done.stdout
    assert f"skipped: {folder}/00001.json: not an advisory" in concelier("status", "--skipped").stdout
    assert list(Advisories().unread()["outcome"]) == ["rejected", "skipped", "skipped"]

    concelier("dismiss", status=2)
    assert concelier_json("dismiss", "named/00000.json", cwd=tmp_path) == {"dismissed": 1}
    concelier("dump", tmp_path / "dump.zip")
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "elsewhere"))
    concelier("restore", tmp_path / "dump.zip")
    status = concelier_json("status")
    assert (status["rejections"], status["skippedCount"]) == ([], 2)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 0.999])
def test_a_zstandard_file_that_is_cut_short_is_rejected(embedded, tmp_path, share):
    packed = zstandard.compress(as_lines(MANY).encode())
    (tmp_path / "in").mkdir()
    (tmp_path / "in/all.jsonl.zst").write_bytes(packed[: int(len(packed) * share)])
    observed = embedded.run(tmp_path / "in").observed
    assert (observed.added, observed.skipped) == (0, 0)
    assert "truncated" in rejected(embedded)["all.jsonl.zst"]


@pytest.mark.parametrize("content", ["", "\n", json.dumps(ERROR)])
def test_an_emptied_file_removes_nothing_from_a_snapshot_whatever_its_name(embedded, tmp_path, content):
    folder = write(tmp_path / "in", *MANY[1:])
    (folder / "monday.jsonl").write_text(as_lines(MANY[:1]))
    embedded.run(folder, **SNAPSHOT)
    (folder / "monday.jsonl").unlink()
    (folder / "tuesday.jsonl").write_text(content)
    observed = embedded.run(folder, **SNAPSHOT, allow_removals=True).observed
    assert (observed.removed, "tuesday.jsonl" in observed.held["mirror"]) == (0, True)
    (folder / "tuesday.jsonl").unlink()
    assert embedded.run(folder, **SNAPSHOT).observed.removed == 1


@pytest.mark.parametrize("name", ["current", "2025.10"])
def test_a_dead_link_to_a_folder_removes_nothing_from_a_snapshot(embedded, tmp_path, name):
    folder = write(tmp_path / "in", *MANY[1:])
    (folder / name).symlink_to(write(tmp_path / "disk", MANY[0]))
    embedded.run(folder, **SNAPSHOT)
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    observed = embedded.run(folder, **SNAPSHOT).observed
    assert (observed.removed, name in observed.held["mirror"]) == (0, True)


@pytest.mark.parametrize("snapshot_first", [False, True])
def test_a_snapshot_takes_over_what_plain_runs_read_from_its_folder(pipeline, tmp_path, snapshot_first):
    folder = write(tmp_path / "in", *MANY)
    pipeline.run(folder, write(tmp_path / "in-house", osv("ACME-1"), MANY[1]))
    if snapshot_first:
        pipeline.run(folder, **SNAPSHOT)
    for name in ("00000.json", "00001.json"):
        (folder / name).unlink()
    observed = pipeline.run(folder, **SNAPSHOT).observed
    # GO-1 came from another folder too, and ACME-1 from that one alone.
    assert (observed.removed, {"GO-0", "GO-1", "ACME-1"} & pipeline.members().keys()) == (1, {"GO-1", "ACME-1"})
    assert [("stay current: 1" in line, "plain runs" in line) for line in observed.warnings] == [
        (True, True)
    ] * snapshot_first


@pytest.mark.parametrize("runs", [1, 2])
def test_one_source_for_two_publishers_records_of_one_id_loses_neither(pipeline, runs):
    records = samples.cve5(), osv("CVE-2099-0001", package="widget")
    for batch in [records] if runs == 1 else zip(records):
        observed = pipeline.run(*batch, source="mirror").observed
    assert (observed.rejected, observed.stale, observed.revised) == (1, 0, 0)
    assert "Read them without --source" in observed.rejections[0]
    assert pipeline.run(*records, source="mirror").observed.rejected == 1
    assert len(pipeline.export("events")) == 1


def test_one_publisher_may_change_its_format_under_one_source(embedded):
    embedded.run(samples.lnm(advisoryId="QUILL-1"), source="mirror")
    observed = embedded.run(osv("QUILL-1"), source="mirror").observed
    assert (observed.rejected, observed.revised) == (0, 1)
