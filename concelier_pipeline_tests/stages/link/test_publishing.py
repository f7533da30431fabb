import hashlib
import json

import pytest
from msgspec.structs import replace

from concelier_pipeline.model.errors import NotReadyError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.snapshot.cache_entries import CacheKey, cache_entry
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.link import build as link
from concelier_pipeline.stages.link import publish
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.choose import events as announce
from concelier_pipeline.store.protocol import OneOf, get_one
from concelier_pipeline.store.tables import CACHE, LINKSETS
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

A, B = cve(1), cve(2)


def sha256(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_a_cache_entry_has_its_key_and_the_contracts_fields_and_no_more(pipeline):
    records = [osv("GHSA-a", A, vector=CRITICAL, package="widget"), osv("BIT-1", A, vector=MEDIUM)]
    ran = pipeline.run(*records)
    [entry], linkset = pipeline.export("cache"), pipeline.show(A)
    assert list(entry) == sorted(
        [
            "tenantId",
            "advisoryId",
            "source",
            "observations",
            "normalized",
            "conflicts",
            "provenance",
            "builtByJobId",
            "createdAt",
        ]
    )
    assert entry == {field: linkset[field] for field in entry}
    assert (entry["source"], entry["builtByJobId"]) == ("ghsa", ran.id)
    assert entry["provenance"] == {"observationHashes": [sha256(records[1]), sha256(records[0])]}
    assert list(entry["normalized"]) == ["purls", "ranges", "severities", "versions"]
    with pipeline.store() as store:
        assert [row.key for row in store.find(CACHE)] == [f"default:{A}:ghsa"]


def test_an_event_has_the_contracts_envelope_and_message_id(pipeline):
    record = osv("GHSA-a", "X-1", A, package="widget", span=("1.0.0", "1.4.0"))
    pipeline.run(record)
    [event], [observation] = pipeline.export("events"), pipeline.export("observations")
    assert event.pop("event_id") == f"default:{observation['_id']}::{sha256(event)}"
    assert event.pop("occurred_at").endswith("Z")
    assert event == {
        "event_type": "sbom.observation.updated",
        "tenant_id": "default",
        "advisory_ids": ["GHSA-a", "X-1", A],
        "observation_ids": [observation["_id"]],
        "source": "ghsa",
        "version_range": "pkg:npm/widget SEMVER: introduced 1.0.0, fixed 1.4.0",
        "trace": {"change": "created", "revision": 1, "supersedes": None, "content_hash": sha256(record)},
    }


def test_ranges_too_long_for_a_broker_give_way_to_a_pointer(embedded):
    embedded.run(osv("GHSA-a", package="widget", span=("0", "1" * announce.MOST_RANGE_BYTES)))
    [event] = embedded.export("events")
    assert event["version_range"] == ""
    assert event["trace"]["version_range_at"].endswith(event["observation_ids"][0])


def test_readers_and_consumers_see_nothing_before_publishing(pipeline):
    pipeline.ingest(osv("GHSA-a", A))
    with pipeline.open() as run:
        link.link(run)
        assert (emit(run).emitted, emit(run).pending) == (0, 1)
        with pytest.raises(NotReadyError):
            pipeline.show(A)
        # Ingested after the build, so it must wait for the next one.
        pipeline.ingest(osv("GHSA-b", B))
        publish.publish(run)
        assert pipeline.export("events") == []
        assert (emit(run).emitted, emit(run).pending) == (1, 1)
    assert pipeline.members() == {A: {"GHSA-a"}}


def test_a_change_rewrites_only_its_linkset(pipeline):
    pipeline.run(osv("GHSA-a", A), osv("GHSA-b", B))
    untouched = pipeline.show(B)
    ran = pipeline.run(osv("GO-1", A))
    assert (ran.linked.examined, ran.linked.written) == (1, 1)
    assert pipeline.show(B) == untouched


def test_a_full_rebuild_of_a_sound_store_changes_nothing(pipeline):
    pipeline.run(osv("GHSA-a", A), osv("GHSA-b", B))
    before = pipeline.export("linksets"), pipeline.export("cache"), pipeline.state().publications
    ran = pipeline.run(replay=True)
    assert (ran.linked.examined, ran.linked.written, ran.cached.entries_written, ran.emitted.emitted) == (
        2,
        0,
        0,
        0,
    )
    assert (pipeline.export("linksets"), pipeline.export("cache"), pipeline.state().publications) == before


def test_publishing_drops_an_entry_whose_id_now_leads_elsewhere(pipeline):
    pipeline.run(osv("GHSA-a", A, "GO-1", "X-1"))
    with pipeline.store() as store:
        row = get_one(store, LINKSETS, A)
        store.put(
            CACHE, [cache_entry(CacheKey("default", name, "ghsa"), row, row.created_at) for name in ("GO-1", "X-1")]
        )
    pipeline.run(osv("GO-1", B))
    assert [entry["advisoryId"] for entry in pipeline.export("cache")] == [A, B, "X-1"]


@pytest.mark.parametrize(("before", "after"), [(A, B), (B, A)])
def test_an_id_that_moves_between_linksets_always_leads_somewhere(pipeline, monkeypatch, before, after):
    pipeline.run(osv(A), osv(B), osv("GO-1", before))
    seen = []

    def after_each_page(*progress):
        seen.append(any("GO-1" in members for members in pipeline.members().values()))

    monkeypatch.setattr(publish, "BATCH", 1)
    monkeypatch.setattr(publish, "report_progress", after_each_page)
    pipeline.run(osv("GO-1", after, day=2))
    assert seen == [True, True]


def test_a_revised_member_that_stays_has_come_from_nowhere(embedded):
    embedded.run(osv("GO-1", A, B))
    embedded.run(osv("GO-1", A, day=2))
    events = embedded.export("events", LINKSET_UPDATED)[3:]
    assert {e["advisory_id"]: (e["change"], e["came_from"], e["went_to"]) for e in events} == {
        A: ("updated", [], []),
        B: ("removed", [], []),
        "GO-1": ("removed", [], []),
    }


def test_entries_that_expired_are_filled_again_once_the_ttl_is_off(pipeline):
    lasting = pipeline.settings
    pipeline.settings = replace(lasting, cache_ttl_seconds=3600)
    pipeline.run(osv("GO-1", A))
    with pipeline.store() as store:
        store.delete(CACHE, OneOf("linkset", [A]))
    pipeline.settings = lasting
    assert pipeline.faults() == {}
    assert pipeline.run().cached.entries_written == len(pipeline.export("cache")) == 1


def test_publishing_replaces_old_entries_at_once_and_leaves_new_ones_to_the_cache_stage(pipeline):
    pipeline.run(osv("GO-1", A))
    pipeline.ingest(osv("GHSA-a", A), osv("GHSA-b", B))
    with pipeline.open() as run:
        link_and_publish(run)
        assert [(one["advisoryId"], one["source"]) for one in pipeline.export("cache")] == [(A, "ghsa")]
        assert (list(pipeline.members()), pipeline.faults()) == ([A, B], {})
        filled = fill_cache(run)
    assert (filled.entries_written, filled.entries_replaced, len(pipeline.export("cache"))) == (1, 1, 2)


def test_no_event_goes_out_before_its_cache_entry(pipeline):
    pipeline.ingest(osv("GHSA-a", A))
    with pipeline.open() as run:
        link_and_publish(run)
        assert (emit(run).emitted, len(pipeline.export("cache"))) == (1, 1)
