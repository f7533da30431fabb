"""Each check, shown a store that was damaged for it."""

import json

import pytest
from msgspec.structs import replace

from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.checks import gate
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.link.build import link
from concelier_pipeline.stages.link.publish import publish
from concelier_pipeline.store.packing import compress, decompress, pack, unpack_linkset_row
from concelier_pipeline.store.protocol import OneOf, get_one
from concelier_pipeline.store.tables import CACHE, EVENTS, LINKSETS, OBSERVATIONS, STAGED, UPSTREAM
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

A = cve(1)
LOG = EVENTS[OBSERVATION_UPDATED]


def edit_staged(key, old, new):
    def damage(store):
        staged = get_one(store, STAGED, key)
        row = unpack_linkset_row(staged.row)
        body = decompress(row.body)
        assert old in body
        store.put(STAGED, [replace(staged, row=pack(replace(row, body=compress(body.replace(old, new)))))])

    return damage


def edit_event(change):
    def damage(store):
        event = get_one(store, LOG, 2)
        store.put(LOG, [replace(event, body=json.dumps(json.loads(event.body) | change).encode())])

    return damage


DAMAGES = {
    "other bytes": (gate.DETERMINISM, edit_staged(A, b'"1.4.0"', b'"1.5.0"'), A),
    "lost linkset": (gate.DETERMINISM, lambda store: store.delete(STAGED, OneOf("key", [A])), A),
    "unknown code": (gate.CONFLICT_CODES, edit_staged(A, b"cvss-disagree", b"mood-disagree"), "no known reason"),
    "band nobody gave": (gate.CONFLICT_CODES, edit_staged(A, b'"medium"', b'"none"'), "severity-disagree"),
    "vector nobody gave": (gate.CONFLICT_CODES, edit_staged(A, b"C:L/I:N", b"C:L/I:L"), "cvss-disagree"),
    "link nobody gave": (gate.CONFLICT_CODES, edit_staged(cve(2), b"/notes", b"/other"), "reference-disagree"),
    "status nobody has": (gate.CONFLICT_CODES, edit_staged(cve(3), b'"withdrawn"', b'"rejected"'), "status-disagree"),
    "lost event": (gate.EVENTS_COMPLETE, lambda store: store.delete(LOG, OneOf("cursor", [2])), "missing"),
    "event off its schema": (gate.EVENTS_COMPLETE, edit_event({"severity": "high"}), "schema"),
    "edited event": (gate.EVENTS_COMPLETE, edit_event({"version_range": "any"}), "not that of its content"),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_a_failed_check_publishes_nothing_until_a_replay_mends_the_store(pipeline, name):
    check, damage, named = DAMAGES[name]
    pipeline.ingest(FIXTURES)
    with pipeline.open() as run:
        link(run)
        damage(run.store)
        result = gate.run_check(run, check)
        assert named in str(result.faults)
    # Neither a run of the later stages alone nor a whole new run gets past it.
    with pipeline.open() as run, pytest.raises(gate.CheckFailedError):
        publish(run)
    with pytest.raises(gate.CheckFailedError):
        pipeline.run(osv("GO-1"))
    with pipeline.store() as store:
        assert store.count(LINKSETS) == store.count(CACHE) == 0
    assert pipeline.export("events") == []

    assert pipeline.run(replay=True).emitted.emitted == 14
    assert pipeline.faults() == {}


def edit_entry(store):
    entry = get_one(store, CACHE, f"default:{A}:ghsa")
    store.put(CACHE, [replace(entry, document=entry.document.replace(b'"medium"', b'"low"'))])


@pytest.mark.parametrize(
    "damage",
    [
        edit_entry,
        lambda store: store.delete(CACHE, OneOf("linkset", [A])),
        lambda store: store.delete(LINKSETS, OneOf("key", [A])),
    ],
    ids=["edited", "lost", "orphaned"],
)
def test_a_cache_that_disagrees_holds_the_events_back(pipeline, damage):
    pipeline.ingest(FIXTURES)
    with pipeline.open() as run:
        link(run)
        publish(run)
        fill_cache(run)
        damage(run.store)
        with pytest.raises(gate.CheckFailedError, match=f"(?s)cache_agrees.*{A}"):
            emit(run)
    assert pipeline.export("events") == []
    assert pipeline.run(replay=True).emitted.emitted == 13
    assert pipeline.faults() == {}


def test_a_large_run_samples_for_determinism_but_reads_every_new_conflict(embedded):
    scored = [
        osv(f"{source}-{n}", cve(n), vector=v) for n in range(1500) for source, v in (("GO", MEDIUM), ("BIT", CRITICAL))
    ]
    embedded.ingest(scored)
    with embedded.open() as run:
        link(run)
        sampled = gate.run_check(run, gate.DETERMINISM)
        assert not sampled.everything
        assert 900 < sampled.checked < 1200
        edit_staged(cve(1234), b'"medium"', b'"none"')(run.store)
        assert list(gate.run_check(run, gate.CONFLICT_CODES).faults) == [cve(1234)]
    with embedded.open(full=True) as run:
        whole = gate.run_check(run, gate.DETERMINISM)
    assert (whole.checked, list(whole.faults)) == (1500, [cve(1234)])


def test_verify_finds_an_upstream_record_that_was_edited(pipeline):
    pipeline.run(osv("GO-1", summary="as sent"))
    with pipeline.store() as store:
        [row] = store.find(UPSTREAM)
        store.put(UPSTREAM, [replace(row, data=compress(decompress(row.data).replace(b"as sent", b"edited")))])
    assert list(pipeline.faults()["observations"]) == [row.id]


def test_verify_finds_a_derived_observation_that_was_edited_and_a_replay_mends_it(pipeline):
    pipeline.run(osv("GO-1", summary="as sent"))
    with pipeline.store() as store:
        [row] = store.find(OBSERVATIONS)
        store.put(
            OBSERVATIONS, [replace(row, derived=compress(decompress(row.derived).replace(b"as sent", b"altered")))]
        )
    assert list(pipeline.faults()) == ["observations", "determinism"]
    assert pipeline.run(replay=True).observed.rederived == 1
    assert pipeline.faults() == {}
