"""The rules of a split ingest, without Celery."""

import pytest
from msgspec.structs import replace

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.stages.observe import shards
from concelier_pipeline.stages.observe.ingest import Request, ingest
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, kev, osv, write

RECORDS = [osv(f"GHSA-{n}", cve(n)) for n in range(20)]


@pytest.fixture
def run(embedded, monkeypatch):
    monkeypatch.setattr(shards, "LARGE_FILES", 3)
    with Pipeline(replace(embedded.settings, workers=3)).open() as run:
        yield run


def read(run, request):
    plan = shards.split(run, request)
    return plan, [shards.read_shard(run, plan, number) for number in range(plan.shards)]


def test_a_small_input_is_not_split(run, tmp_path):
    assert shards.split(run, Request((write(tmp_path / "in", *RECORDS[:3]),))) is None


@pytest.mark.parametrize("broken", [False, True])
def test_shards_give_what_one_reader_gives(run, embedded, tmp_path, broken):
    first = write(tmp_path / "first", *RECORDS, kev(range(20)))
    copies = [osv("GHSA-1", cve(1), day=day) for day in range(2, 9)]
    second = write(tmp_path / "second", *RECORDS[1:], *copies, kev(range(20), day=2), kev(range(19), day=3))
    if broken:
        (second / "broken.json").write_text("{")
    alone = Pipeline(replace(embedded.settings, home=tmp_path / "alone"))
    with alone.open() as whole:
        for request in (Request((folder,), snapshot="mirror") for folder in (first, second)):
            plan, shares = read(run, request)
            assert sum(share.report.read > 0 for share in shares) > 1
            report = shards.gather(run, plan, shares)
            assert report == ingest(whole, request)
    assert (report.revised, report.removed, list(report.held)) == ((1, 1, ["mirror"]) if broken else (1, 2, []))
    assert embedded.run().digest == alone.run().digest


def test_a_file_that_one_shard_missed_applies_and_removes_nothing(run, embedded, tmp_path):
    request = Request((write(tmp_path / "in", *RECORDS),), snapshot="mirror")
    ingest(run, request)
    plan, shares = read(run, request)
    (tmp_path / "in/00000.json").unlink()
    for faulty in ([*shares[:2], shards.read_shard(run, plan, 2)], shares[:2]):
        with pytest.raises(ConcelierError, match="did not all see the same input"):
            shards.gather(run, plan, faulty)
    embedded.run()
    assert embedded.state().revisions == len(RECORDS)


def test_a_run_that_another_overtook_still_stores_its_input_once(run, embedded, tmp_path):
    plan, shares = read(run, Request((write(tmp_path / "in", *RECORDS),)))
    embedded.ingest(osv("PYSEC-1"))
    assert [shards.gather(run, plan, shares).added for _ in range(2)] == [len(RECORDS), 0]
    assert embedded.state().revisions == len(RECORDS) + 1
