import json

import pytest

from concelier_pipeline.formats import records
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.snapshot import batches, linkset_rows
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.mongo import contract
from concelier_pipeline.store.tables import EVENTS, PROBLEMS
from concelier_pipeline_tests.formats.samples import without
from concelier_pipeline_tests.support.api import serving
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


def test_an_erratum_that_is_written_in_pieces_is_one_document_at_every_door(embedded):
    embedded.run(erratum({**dict.fromkeys(range(1, 31), KERNEL), 31: ()}), osv("GHSA-1", cve(1)))
    with embedded.store() as store:
        large, small = map(list, exports.observations(catalog_of(store)))
    assert (len(large) > 2, len(small)) == (True, 1)
    document = json.loads(b"".join(large))
    assert canonical_json(document) == b"".join(large)
    assert [(one["cve"], one["package"]) for one in document["affected"]] == [
        (cve(number), f"redhat/{name}") for number in range(1, 31) for name in KERNEL
    ]
    assert json.loads(concelier("export", "observations").stdout.splitlines()[0]) == document
    assert json.loads(concelier("export", "observations", "--json").stdout)[0] == document
    with serving() as server:
        answer = server.client().get(f"/v1/lnm/observations/{document['_id']}")
    assert answer.headers["cache-control"] == "no-store"
    assert without(answer.json(), "upstream") == document | {"currentId": document["_id"]}


def test_large_linksets_are_read_a_few_at_a_time_and_give_the_same_tables(pipeline, monkeypatch):
    pipeline.run(erratum(dict.fromkeys(range(1, 6), KERNEL)), osv("GHSA-1", cve(1), package="widget"))
    with pipeline.store() as store:
        catalog = catalog_of(store)
        [whole], ranges = catalog.pages(), list(TABLES["ranges"].lines(catalog))
        monkeypatch.setattr(batches, "_MOST_BYTES", 200_000)
        parted = list(catalog.pages())
        assert max(map(len, parted)) <= 2
        assert [row for page in parted for row in page] == whole
        assert list(TABLES["ranges"].lines(catalog)) == ranges
    assert len(ranges) == 6 * len(KERNEL) + 1


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_PRODUCT_BYTES", "its packages and products pass"), ("MAX_BYTES_OF_ALL_FLAWS", "each of its 30 flaws")],
)
def test_a_record_too_large_to_link_is_set_aside_by_name(limit, cause, pipeline, monkeypatch, tmp_path):
    monkeypatch.setattr(records, limit, 100_000)
    (path := tmp_path / "kernel.json").write_text(json.dumps(erratum(dict.fromkeys(range(1, 31), KERNEL))))
    pipeline.run(path, osv("GHSA-1", cve(1)))
    with pipeline.store() as store:
        [rejection] = store.find(PROBLEMS)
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
