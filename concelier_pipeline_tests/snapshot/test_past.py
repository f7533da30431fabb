import random
import time

import msgspec
import pytest

from concelier_pipeline.cli.render.output import json_lines
from concelier_pipeline.model.errors import AmbiguousError, NotFoundError, UsageError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.times import now
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.tables.observations import ALL_REVISIONS
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.snapshot import past
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.store.documents import linkset_document
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import EVENTS
from concelier_pipeline_tests.support.policies import set_policy
from concelier_pipeline_tests.support.reads import cost_of
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, osv

RECORDS = ["GHSA-a", "GHSA-b", "PYSEC-1", "PYSEC-2", "GO-1", "BIT-1", cve(1)]
NAMES = [*RECORDS, cve(2), cve(3), "SNYK-1"]
PURLS = [f"pkg:npm/{name}@{version}" for name in ("left", "right") for version in ("1.0.0", "2.5.0")]


def random_record(seeded_random, advisory_id):
    """All have one date, so that a later run wins and an earlier copy can return."""
    others = [name for name in NAMES if name != advisory_id]
    return osv(
        advisory_id,
        *seeded_random.sample(others, seeded_random.choice([0, 1, 1, 2])),
        vector=seeded_random.choice([None, CRITICAL, HIGH, MEDIUM]),
        package=seeded_random.choice([None, "left", "right"]),
        span=("0", seeded_random.choice(["2.0.0", "3.0.0"])),
        related=seeded_random.sample(others, seeded_random.choice([0, 0, 1])),
        **seeded_random.choice([{}, {}, {}, {"withdrawn": "2025-01-01T00:00:00Z"}]),
    )


def take_a_step(seeded_random, pipeline, feed, copies):
    advisory_id = seeded_random.choice(RECORDS)
    kind = seeded_random.choice(["edit", "edit", "revert", "remove", "policy"])
    if kind == "policy":
        sources = ["ghsa", "pysec", "go", "bit", "osv"]
        ranks = {source: seeded_random.randint(0, 3) for source in seeded_random.sample(sources, 2)}
        set_policy(pipeline, ranks=ranks, confidence={seeded_random.choice(sources): seeded_random.random()})
    elif kind == "remove":
        feed.pop(advisory_id, None)
    elif kind == "revert":
        feed[advisory_id] = seeded_random.choice(copies[advisory_id])
    else:
        feed[advisory_id] = random_record(seeded_random, advisory_id)
        copies[advisory_id].append(feed[advisory_id])


def outcome(ask, *arguments):
    try:
        return msgspec.json.encode(ask(*arguments))
    except (AmbiguousError, NotFoundError) as error:
        return repr(error)


def answers(pipeline, as_of=None):
    with pipeline.store() as store, store.snapshot():
        catalog = catalog_of(store, as_of)
        found = {"match": outcome(match, catalog, pipeline.settings, PURLS)}
        for name in NAMES:
            found[name] = outcome(lambda asked: linkset_document("t", look_up(catalog, asked)), name.lower())
            found[f"history of {name}"] = outcome(history, store, name, as_of)
        for export in (exports.observations, exports.all_revisions, exports.linksets, exports.events):
            found[export.__name__] = b"".join(json_lines(export(catalog)))
        found["cache"] = sorted(exports.cache(catalog))
        found["linkset events"] = list(exports.events(catalog, LINKSET_UPDATED))
        tables = TABLES | {f"all {name}": table for name, table in ALL_REVISIONS.items()}
        return found | {f"{name} table": list(table.lines(catalog)) for name, table in tables.items()}


@pytest.mark.parametrize("seed", range(1, 5))
def test_every_answer_about_the_past_is_what_was_recorded_then(embedded, seed):
    live_then_look_back(embedded, seed)


def test_the_same_holds_on_every_store(pipeline):
    live_then_look_back(pipeline, seed=0)


def live_then_look_back(pipeline, seed):
    seeded_random = random.Random(seed)
    feed = {advisory_id: random_record(seeded_random, advisory_id) for advisory_id in RECORDS}
    copies = {advisory_id: [record] for advisory_id, record in feed.items()}
    recorded = []
    for _ in range(10):
        run = pipeline.run(*feed.values(), feed="mirror", snapshot=True, allow_removals=True)
        recorded.append(([now(), run.id], answers(pipeline)))
        # Times are kept to the millisecond.
        time.sleep(0.002)
        for _ in range(seeded_random.randint(1, 3)):
            take_a_step(seeded_random, pipeline, feed, copies)
    pipeline.ingest(osv("GHSA-a", cve(3), day=9))

    assert pipeline.state().publications > 5
    for moments, then in recorded:
        for as_of in moments:
            assert answers(pipeline, as_of) == then


def test_a_look_up_of_the_past_does_not_grow_with_the_store(embedded):
    def grow(numbers):
        for day in (1, 2):
            embedded.run([osv(f"GHSA-x{n}", cve(n), day=day, package=f"p{n}") for n in numbers])

    def look(store):
        catalog = catalog_of(store, first.id)
        assert look_up(catalog, "GHSA-a").advisory_id == cve(1)
        assert len(match(catalog, embedded.settings, ["pkg:npm/left@1.0.0"]).findings) == 1

    first = embedded.run(osv("GHSA-a", cve(1), package="left"), osv("PYSEC-1", "GHSA-a"))
    embedded.run(osv("GHSA-a", cve(2), day=2))
    grow(range(10, 15))
    calls, rows, steps = cost_of(embedded, look)
    grow(range(15, 500))
    later = cost_of(embedded, look)
    assert later[:2] == (calls, rows)
    assert later[2] < 1.1 * steps


def test_pages_of_the_past_skip_linksets_that_came_later_or_had_gone(pipeline, monkeypatch):
    monkeypatch.setattr(past, "PAGE_SIZE", 2)
    pipeline.run([osv(f"GHSA-{n}") for n in range(5)])
    then = pipeline.run([osv(f"GHSA-{n}", cve(2 * n), day=2) for n in range(4)])
    recorded = pipeline.export("linksets")
    pipeline.run([osv(f"GO-{n}", cve(2 * n + 1)) for n in range(5)])
    assert len(recorded) == 5
    assert pipeline.export("linksets", as_of=then.id) == recorded


def test_an_export_of_the_past_has_linksets_that_no_event_announced(pipeline):
    run = pipeline.run(osv("GHSA-a"), osv("GHSA-b"), osv("GHSA-c"))
    with pipeline.store() as store:
        store.delete(EVENTS[LINKSET_UPDATED], OneOf("subject", ["GHSA-B"]))
    assert [one["advisoryId"] for one in pipeline.export("linksets", as_of=run.id)] == ["GHSA-a", "GHSA-b", "GHSA-c"]


def test_what_is_no_moment_is_refused_with_its_cause(pipeline):
    first = pipeline.run(osv("GHSA-a"))
    assert pipeline.show("GHSA-a", as_of=f" {first.id}\n") == pipeline.show("GHSA-a", as_of="2999-01-01T00:00+09:00")
    with pytest.raises(NotFoundError, match="nothing had been published by 2001-01-01T00"):
        pipeline.show("GHSA-a", as_of="2001-01-01")
    for wrong in ("yesterday", "", "2025-13-01", "\ud800"):
        with pytest.raises(UsageError, match="neither an ISO 8601 time nor the id of a run"):
            pipeline.show("GHSA-a", as_of=wrong)
