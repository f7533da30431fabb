"""Choosing each record's current copy, once all of a run's input is read."""

from collections import defaultdict
from collections.abc import Container, Iterator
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


def _offers(intake: Intake, arrivals: list[ArrivalRow], known: Container[str]) -> dict[str, dict[str, Copy]]:
    """By record and feed, its best copy: of the newest catalogue that has it, if any."""
    best: dict[str, dict[str, tuple[str, Copy]]] = defaultdict(dict)
    for a in arrivals:
        snapshot = intake.snapshots.get(a.feed)
        outdated = snapshot and a.edition and (snapshot.outdated or a.edition < snapshot.edition)
        # An older catalogue can only add what is new to us, and not even that if a complete later one lacks it.
        if snapshot and outdated and (a.record in known or a.edition < snapshot.last_whole_edition):
            continue
        offer = a.edition, Copy(a.modified_at or "", a.status != "active", a.content_hash, a.observation_id, a.feed)
        best[a.record][a.feed] = max(offer, best[a.record].get(a.feed, offer))
    return {record: {feed: copy for feed, (_, copy) in by_feed.items()} for record, by_feed in best.items()}


def _last_copies(store: Store, revisions: dict[str, RevisionRow]) -> dict[str, Copy]:
    """By record, the copy that is current, or was until its removal."""
    last = {row.observation_id: row for row in revisions.values()}
    found = store.select(OBSERVATIONS, ("id", "modified_at", "status", "content_hash"), OneOf("id", last))
    return {
        last[own_id].record: Copy(modified or "", status != "active", content_hash, own_id, last[own_id].feed)
        for own_id, modified, status, content_hash in found
    }


def _decide(settings: Settings, intake: Intake, store: Store, span: _Span) -> _Decided:
    arrivals = store.find(ARRIVALS, Compare("key", ">", span.after), Compare("key", "<", span.before), order=["key"])
    records = {arrival.record for arrival in arrivals}
    previous = last_revisions(store, records)
    last = _last_copies(store, previous)
    current = {record: copy for record, copy in last.items() if previous[record].change != "removed"}
    brought: dict[str, dict[str, str]] = defaultdict(dict)
    for carrier in store.find(CARRIERS, OneOf("record", previous)):
        brought[carrier.record][carrier.feed] = carrier.observation_id

    revisions, carriers = [], []
    for record, by_feed in _offers(intake, arrivals, previous).items():
        before, known = current.get(record), brought.get(record, {})
        winner = choose(before, list(by_feed.values()), known)
        # Any copy undoes a removal, but the latest is what comes back.
        if record in last and last[record].modified_at > winner.modified_at:
            winner = last[record]._replace(feed=winner.feed)
        current[record] = winner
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
        sources={record.partition(":")[0] for record in records},
        carriers=carriers,
        drafted=draft(store, settings, revisions, Stamp(span.at, intake.run_id)),
    )
