import json

import pytest

from concelier_pipeline.formats import records
from concelier_pipeline.model import batches
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.snapshot import linkset_rows
from concelier_pipeline.store.mongo import contract
from concelier_pipeline.store.tables import EVENTS, REJECTIONS
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.records import cve, erratum, osv, write

KERNEL = [f"kernel-part{number}" for number in range(700)]


def test_linksets_that_are_handled_a_few_at_a_time_are_the_same(pipeline, monkeypatch):
    first = erratum(dict.fromkeys(range(1, 6), KERNEL))
    revised = erratum(dict.fromkeys(range(3, 8), KERNEL), version="3.0-1")
    revised["document"]["tracking"]["current_release_date"] = "2025-01-01T00:00:00Z"
    with monkeypatch.context() as patch:
        patch.setattr(batches.by_size, "__defaults__", (200_000,))
        pipeline.run(first)
        ran = pipeline.run(revised)
        assert pipeline.faults() == {}
    assert (ran.linked.written, ran.linked.removed, ran.cached.entries_written) == (6, 2, 2)
    with pipeline.store() as store:
        assert [event.cursor for event in store.find(EVENTS[LINKSET_UPDATED], order=["cursor"])] == [*range(1, 15)]
    assert verdicts(pipeline, "pkg:rpm/redhat/kernel-part9@2.5-1") == {
        cve(number): "affected" for number in range(3, 8)
    }
    assert pipeline.run(full=True).linked.written == 0


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_PRODUCT_BYTES", "its packages and products pass"), ("MAX_BYTES_OF_ALL_FLAWS", "each of its 30 flaws")],
)
def test_a_record_too_large_to_link_is_set_aside_by_name(limit, cause, pipeline, monkeypatch, tmp_path):
    monkeypatch.setattr(records, limit, 100_000)
    (path := tmp_path / "kernel.json").write_text(json.dumps(erratum(dict.fromkeys(range(1, 31), KERNEL))))
    pipeline.run(path, osv("GHSA-1", cve(1)))
    with pipeline.store() as store:
        [rejection] = store.find(REJECTIONS)
    assert rejection.name == str(path)
    assert "too large to link" in rejection.cause
    assert cause in rejection.cause
    assert pipeline.run(osv("GHSA-2", cve(2))).linked.written == 1
    assert pipeline.members() == {cve(1): {"GHSA-1"}, cve(2): {"GHSA-2"}}


def test_a_linkset_that_cannot_be_built_names_its_records_and_the_way_out(pipeline, monkeypatch, tmp_path):
    build = linkset_rows.build

    def failing(material, policy):
        if any(one.observation.advisory_id == "GHSA-2" for one in material.observations):
            raise MemoryError
        return build(material, policy)

    monkeypatch.setattr(linkset_rows, "build", failing)
    with pytest.raises(ConcelierError, match=f"{cve(1)} cannot be linked .* ghsa:GHSA-1, ghsa:GHSA-2. `concelier take"):
        pipeline.run(write(tmp_path / "in", osv("GHSA-1", cve(1)), osv("GHSA-2", cve(1))))
    concelier("take-back", "ghsa:GHSA-2")
    pipeline.run()
    assert pipeline.members() == {cve(1): {"GHSA-1"}}


@pytest.mark.parametrize("any_store", [pytest.param("mongo", marks=pytest.mark.mongo)], indirect=True)
def test_mongodb_names_the_products_that_it_leaves_out(pipeline, mongo_database, monkeypatch):
    monkeypatch.setattr(contract, "_MOST_AFFECTED", 3)
    pipeline.run(erratum({1: "ab", 2: "ab"}))
    shown = mongo_database.advisory_observations.find_one()
    assert ("affected" in shown, shown["omitted"]) == (False, ["affected"])
    assert len(pipeline.export("observations")[0]["affected"]) == 4
