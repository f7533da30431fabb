"""Choosing each record's current copy, once all of a run's input is read."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.currency import Copy, choose
from concelier_pipeline.model.times import now
from concelier_pipeline.queries.rows import Stamp
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.intake import carrier_prefix, clear_arrivals
from concelier_pipeline.stages.removals import apply_snapshot
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.revisions import Draft, Revision, append, draft, last_revisions
from concelier_pipeline.stages.run import Run, report_progress
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.state import Intake, SourceState, editing_state, load_state
from concelier_pipeline.store.tables import ARRIVALS, CARRIERS, OBSERVATIONS, ArrivalRow, CarrierRow, RevisionRow

_BATCH = 2000


class _Span(NamedTuple):
    """The arrivals between two keys, and when their revisions are made."""

    after: str
    before: str
    at: str


class _Decided(NamedTuple):
    through: str
    arrivals: int
    stale: int
    sources: set[str]
    carriers: list[CarrierRow]
    drafted: Draft


def finish_intake(run: Run, report: Observed) -> None:
    """Applies the sealed intake, if there is one. Every step can be taken twice."""
    store = run.store
    intake = load_state(store).intake
    if not (intake and intake.sealed):
        return
    done = 0
    for decided in in_parallel(run, partial(_decide, run.settings, intake), _spans(store, intake)):
        with editing_state(store) as state:
            store.put(CARRIERS, decided.carriers)
            append(store, state, decided.drafted, report)
            for source in decided.sources:
                state.sources.setdefault(source, SourceState()).last_arrival = intake.began_at
            state.intake = replace(intake, chosen_through=decided.through)
        report.stale += decided.stale
        done += decided.arrivals
        report_progress("Choosing current copies", done, max(done, report.read))
    for feed in sorted(intake.snapshots):
        apply_snapshot(run, intake, feed, report)
    with editing_state(store) as state:
        state.intake = None
    clear_arrivals(store)


def _spans(store: Store, intake: Intake) -> Iterator[_Span]:
    """Of the arrivals still to be chosen among. None splits one record's."""
    # A line feed is the character after a tab, so these bounds come right after all keys with their prefix.
    after, end = intake.chosen_through or intake.id, Compare("key", "<", f"{intake.id}\n")
    while keys := store.select(ARRIVALS, ["key"], Compare("key", ">", after), end, order=["key"], limit=_BATCH):
        last_record = keys[-1][0].split("\t")[1]
        before = f"{intake.id}\t{last_record}\n"
        yield _Span(after, before, now())
        after = before


def _is_outdated(intake: Intake, arrival: ArrivalRow) -> bool:
    snapshot = intake.snapshots.get(arrival.feed)
    return bool(snapshot and (snapshot.outdated or "" < arrival.edition < snapshot.edition))


def _current_copies(store: Store, revisions: dict[str, RevisionRow]) -> dict[str, Copy]:
    live = {row.observation_id: row for row in revisions.values() if row.change != "removed"}
    found = store.select(OBSERVATIONS, ("id", "modified_at", "status", "content_hash"), OneOf("id", live))
    return {
        live[own_id].record: Copy(modified or "", status != "active", content_hash, own_id, live[own_id].feed)
        for own_id, modified, status, content_hash in found
    }


def _decide(settings: Settings, intake: Intake, store: Store, span: _Span) -> _Decided:
    arrivals = store.find(ARRIVALS, Compare("key", ">", span.after), Compare("key", "<", span.before), order=["key"])
    offers: dict[str, dict[str, Copy]] = {arrival.record: {} for arrival in arrivals}
    for a in arrivals:
        if not _is_outdated(intake, a):
            copy = Copy(a.modified_at or "", a.status != "active", a.content_hash, a.observation_id, a.feed)
            offers[a.record][a.feed] = max(copy, offers[a.record].get(a.feed, copy))
    previous = last_revisions(store, offers)
    current = _current_copies(store, previous)
    brought: dict[str, dict[str, str]] = defaultdict(dict)
    for carrier in store.find(CARRIERS, OneOf("record", previous)):
        brought[carrier.record][carrier.feed] = carrier.observation_id

    revisions, carriers = [], []
    for record, by_feed in offers.items():
        if not by_feed:
            continue
        before, known = current.get(record), brought.get(record, {})
        winner = current[record] = choose(before, list(by_feed.values()), known)
        if not before or winner.observation_id != before.observation_id:
            revisions.append(Revision(record, winner.observation_id, winner.feed, previous.get(record)))
        carriers += [
            CarrierRow(carrier_prefix(feed) + record, record, feed, copy.observation_id)
            for feed, copy in by_feed.items()
            if known.get(feed) != copy.observation_id
        ]
    winners = {copy.observation_id for copy in current.values()}
    return _Decided(
        through=span.before,
        arrivals=len(arrivals),
        stale=sum(arrival.observation_id not in winners for arrival in arrivals),
        sources={record.partition(":")[0] for record in offers},
        carriers=carriers,
        drafted=draft(store, settings, revisions, Stamp(span.at, intake.run_id)),
    )
