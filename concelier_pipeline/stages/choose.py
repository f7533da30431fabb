"""Choosing each record's current copy, once all of a run's input is read."""

from collections import defaultdict
from collections.abc import Iterator

from concelier_pipeline.linking.currency import Copy, choose
from concelier_pipeline.stages.intake import carrier_prefix, clear_arrivals
from concelier_pipeline.stages.removals import apply_snapshot
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.revisions import Revision, Scribe, last_revisions
from concelier_pipeline.stages.run import Run, report_progress
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.state import Intake, SourceState, editing_state, load_state
from concelier_pipeline.store.tables import ARRIVALS, CARRIERS, OBSERVATIONS, ArrivalRow, CarrierRow, RevisionRow

_BATCH = 2000


def finish_intake(run: Run, report: Observed) -> None:
    """Applies the sealed intake, if there is one. Every step can be taken twice."""
    store = run.store
    intake = load_state(store).intake
    if not (intake and intake.sealed):
        return
    scribe = Scribe(run, intake.run_id, report)
    done = 0
    for arrivals in _whole_records(store, intake):
        with editing_state(store) as state:
            scribe.write(state, _decide(store, intake, arrivals, report))
            for source in {arrival.record.partition(":")[0] for arrival in arrivals}:
                state.sources.setdefault(source, SourceState()).last_arrival = intake.began_at
            intake.chosen_through = arrivals[-1].key
            state.intake = intake
        done += len(arrivals)
        report_progress("Choosing current copies", done, max(done, report.read))
    for feed in sorted(intake.snapshots):
        apply_snapshot(store, intake, feed, scribe, report)
    with editing_state(store) as state:
        state.intake = None
    clear_arrivals(store)


def _whole_records(store: Store, intake: Intake) -> Iterator[list[ArrivalRow]]:
    """The arrivals still to be chosen among, never splitting one record's."""

    def between(after: str, prefix: str, limit: int | None) -> list[ArrivalRow]:
        # A line feed is the character after a tab.
        bounds = Compare("key", ">", after), Compare("key", "<", f"{prefix}\n")
        return store.find(ARRIVALS, *bounds, order=["key"], limit=limit)

    while page := between(intake.chosen_through or intake.id, intake.id, _BATCH):
        yield page + between(page[-1].key, f"{intake.id}\t{page[-1].record}", None)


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


def _decide(store: Store, intake: Intake, arrivals: list[ArrivalRow], report: Observed) -> list[Revision]:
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
    store.put(CARRIERS, carriers)
    winners = {copy.observation_id for copy in current.values()}
    report.stale += sum(arrival.observation_id not in winners for arrival in arrivals)
    return revisions
