import zipfile

import pytest
from msgspec.structs import replace

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.operations import restore as restoring
from concelier_pipeline.operations.dump import dump
from concelier_pipeline.settings import Settings, TenantSettings, load_settings
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, kev, osv


@pytest.fixture
def elsewhere(tmp_path):
    """The same tenant in an empty home, on SQLite."""
    return Pipeline(Settings(home=tmp_path / "elsewhere"))


def live_a_little(pipeline):
    return [
        pipeline.run(FIXTURES, kev(range(12)), InputFile("cut.json", b'{"id": \xff')).id,
        pipeline.run(kev(range(1, 12), day=2), osv("GO-1", cve(1), summary="é \u2028", day=2), osv("GO-1")).id,
        pipeline.run(osv("GO-1", day=3)).id,
    ]


def dumped(pipeline, path):
    with pipeline.open() as run, path.open("wb") as out:
        dump(run, out)
    return path


def restore(pipeline, path):
    with pipeline.open() as run:
        return restoring.restore(run, path, restoring.checked_manifest(path))


def everything(pipeline, runs):
    present = [pipeline.export(what) for what in ("observations", "linksets", "cache", "events")]
    past = [pipeline.export("linksets", as_of=run) for run in runs]
    return present, past, pipeline.export("events", LINKSET_UPDATED), pipeline.state().digest


@pytest.mark.parametrize("inward", [False, True], ids=["out of this store", "into this store"])
def test_a_restore_has_the_same_present_and_past_and_emits_nothing_again(pipeline, elsewhere, tmp_path, inward):
    old, new = (elsewhere, pipeline) if inward else (pipeline, elsewhere)
    runs = live_a_little(old)
    file = dumped(old, tmp_path / "a.zip")
    restore(new, file)
    assert everything(new, runs) == everything(old, runs)
    assert new.faults() == {}
    assert dumped(new, tmp_path / "b.zip").read_bytes() == file.read_bytes()
    idle = new.run(kev(range(12)))
    assert (idle.linked.written, idle.emitted.emitted, idle.emitted.linkset_events) == (0, 0, 0)
    assert new.run(osv("GO-1", day=4)).emitted.emitted == 1
    assert new.export("events")[-1]["trace"]["revision"] == 3


def test_work_that_waited_in_the_dump_is_done_by_the_next_run(embedded, elsewhere, tmp_path):
    embedded.run(osv("GO-1"))
    embedded.ingest(osv("GO-2"))
    restore(elsewhere, dumped(embedded, tmp_path / "a.zip"))
    assert set(elsewhere.members()) == {"GO-1"}
    ran = elsewhere.run()
    assert (ran.emitted.emitted, ran.digest) == (1, embedded.run().digest)


def test_a_cut_or_damaged_dump_is_refused(embedded, tmp_path):
    live_a_little(embedded)
    good, bad = dumped(embedded, tmp_path / "a.zip"), tmp_path / "bad.zip"
    whole, manifest = good.read_bytes(), restoring.checked_manifest(good)
    for size in range(0, len(whole), 211):
        bad.write_bytes(whole[:size])
        with pytest.raises(ConcelierError, match=r"bad\.zip is damaged"):
            restoring.checked_manifest(bad)
    refused = 0
    for place in (places := range(0, len(whole), 37)):
        bad.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            # Some bytes of a zip's headers say nothing about its content.
            assert restoring.checked_manifest(bad) == manifest
        except ConcelierError:
            refused += 1
    assert refused > 0.9 * len(places)


def test_an_edited_dump_is_refused_before_a_tenant_is_made(embedded, tmp_path, monkeypatch):
    embedded.run(osv("GO-1", summary="as sent"))
    with zipfile.ZipFile(dumped(embedded, tmp_path / "a.zip")) as good, zipfile.ZipFile(tmp_path / "b.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"as sent", b"edited"))
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "empty"))
    assert "does not have the hash" in concelier("restore", tmp_path / "b.zip", status=1).stderr
    assert not (tmp_path / "empty").exists()


def test_an_interrupted_restore_blocks_runs_and_can_be_repeated(embedded, elsewhere, tmp_path, monkeypatch):
    runs = live_a_little(embedded)
    file = dumped(embedded, tmp_path / "a.zip")
    with monkeypatch.context() as patch:
        patch.setattr(restoring, "recount", lambda store: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            restore(elsewhere, file)
    with pytest.raises(ConcelierError, match="restore"):
        elsewhere.run(osv("GO-9"))
    restore(elsewhere, file)
    assert everything(elsewhere, runs) == everything(embedded, runs)


def test_a_run_that_changes_nothing_leaves_the_dump_as_it_was_and_can_be_asked_about(embedded, tmp_path):
    embedded.run(osv("GO-1"))
    before = dumped(embedded, tmp_path / "a.zip").read_bytes()
    quiet = embedded.run()
    assert dumped(embedded, tmp_path / "b.zip").read_bytes() == before
    embedded.run(osv("GO-2"))
    assert [one["advisoryId"] for one in embedded.export("linksets", as_of=quiet.id)] == ["GO-1"]


def test_the_ranking_outlives_a_restore(embedded, tmp_path, monkeypatch):
    own = TenantSettings(ranks={"acme": 0, "csaf-example.org": 9}, confidence={"nvd": 0.7})
    embedded.settings = replace(embedded.settings, tenants={"default": own})
    digest = embedded.run(FIXTURES).digest
    (other := tmp_path / "other").mkdir()
    (other / "concelier.toml").write_text("workers = 1  # kept")
    monkeypatch.setenv("CONCELIER_HOME", str(other))
    concelier("restore", dumped(embedded, tmp_path / "a.zip"))
    assert (load_settings().workers, load_settings().of_tenant("default")) == (1, own)
    assert Pipeline(load_settings()).run().digest == digest


def test_the_commands_keep_the_tenants_name_and_never_overwrite(embedded, tmp_path, monkeypatch):
    embedded.tenant = "acme"
    digest = embedded.run(FIXTURES).digest
    file = tmp_path / "acme.zip"
    assert concelier_json("dump", file, "--tenant", "acme")["digest"] == digest
    assert "never overwrites" in concelier("restore", file, status=1).stderr
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "empty"))
    assert "'acme'" in concelier("restore", file, "--tenant", "other", status=2).stderr
    assert concelier_json("restore", file) == {"tenant": "acme", "records": 13, "digest": digest}
