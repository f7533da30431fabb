"""Chooses each record's current copy, once all of a run's input is read."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.current_copy import (
    Copy,
    best_of_feed,
    copy_of,
)
from concelier_pipeline.model.backfill import is_backfilled, is_repository
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.times import now
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.stages.observe.choose.known_records import KnownRecord, known_records
from concelier_pipeline.stages.observe.choose.repository_copies import RepositoryCopies, repository_copies
from concelier_pipeline.stages.observe.choose.revisions import Draft, Revision, append, draft
from concelier_pipeline.stages.observe.read.intake import clear_arrivals
from concelier_pipeline.stages.observe.remove.carriers import carrier_prefix
from concelier_pipeline.stages.observe.remove.removals import apply_snapshot
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import Compare, OneOf, Store
from concelier_pipeline.store.state import Intake, SourceState, editing_state, load_state
from concelier_pipeline.store.tables import (
    ARRIVALS,
    CARRIERS,
    DEPARTED,
    PATHS_FEED,
    ArrivalRow,
    CarrierRow,
)

_BATCH = 2000


class _ArrivalSpan(NamedTuple):
    """Holds the two keys between which a batch of arrivals lies, and the time that their revisions get."""

    after: str
    before: str
    at: str


class _Decided(NamedTuple):
    # The key up to which the arrivals are dealt with.
    through: str
    arrivals: int
    # The number of arrivals that lost to another copy.
    stale: int
    sources: set[str]
    carriers: list[CarrierRow]
    # The keys of the carriers whose git repository no longer has the record.
    former_carriers: list[str]
    repository_files: RepositoryCopies
    drafted: Draft
    warnings: list[str]


def finish_intake(run: Run, report: Observed) -> None:
    """Makes a sealed intake's records current. It is safe to run again after a kill."""
    store = run.store
    intake = load_state(store).intake
    if not (intake and intake.sealed):
        return
    done = 0
    for decided in in_parallel(run, partial(_decide, run.settings, intake), _spans(store, intake)):
        with editing_state(store) as state:
            store.put(CARRIERS, decided.carriers)
            if decided.former_carriers:
                store.delete(CARRIERS, OneOf("key", decided.former_carriers))
            decided.repository_files.record(store)
            append(store, state, decided.drafted, report)
            for source in decided.sources:
                state.sources.setdefault(source, SourceState()).last_arrival = intake.began_at
            state.intake = replace(intake, chosen_through=decided.through)
        report.stale += decided.stale
        report.warn(decided.warnings)
        done += decided.arrivals
        report_progress("Choosing current copies", done, max(done, report.read))
    for feed in sorted(intake.snapshots):
        apply_snapshot(run, intake, feed, report)
    with editing_state(store) as state:
        state.intake = None
    clear_arrivals(store)


def _spans(store: Store, intake: Intake) -> Iterator[_ArrivalSpan]:
    """Yields batches of the arrivals that are still waiting. All arrivals of one record are in one batch."""
    # A line feed is the character after a tab, so these bounds come right after all keys with their prefix.
    after, end = intake.chosen_through or intake.id, Compare("key", "<", f"{intake.id}\n")
    while keys := store.select(ARRIVALS, ["key"], Compare("key", ">", after), end, order=["key"], limit=_BATCH):
        last_record = keys[-1][0].split("\t")[1]
        before = f"{intake.id}\t{last_record}\n"
        yield _ArrivalSpan(after, before, intake.began_at if is_backfilled(intake.run_id) else now())
        after = before


def _offers(intake: Intake, arrivals: list[ArrivalRow], known: Container[str]) -> dict[str, dict[str, Copy]]:
    """Returns the best arriving copy by record and feed. Of several catalogues, the newest one wins."""
    copies: dict[str, dict[str, list[tuple[str, Copy]]]] = defaultdict(lambda: defaultdict(list))
    for arrival in arrivals:
        snapshot = intake.snapshots.get(arrival.feed)
        outdated = snapshot and arrival.edition and (snapshot.outdated or arrival.edition < snapshot.edition)
        # An older KEV catalogue never changes a known entry. It may add unknown entries, unless a newer catalogue
        # was complete: an entry that the newer catalogue lacks has been removed since.
        if snapshot and outdated and (arrival.record in known or arrival.edition < snapshot.last_whole_edition):
            continue
        copy = copy_of(
            arrival.observation_id,
            arrival.content_hash,
            arrival.status,
            arrival.modified_at,
            arrival.stub,
            intake.began_at,
            arrival.feed,
        )
        copies[arrival.record][arrival.feed].append((arrival.edition, copy))
    return {record: {feed: best_of_feed(by_feed[feed]) for feed in by_feed} for record, by_feed in copies.items()}


def _decide(settings: Settings, intake: Intake, store: Store, span: _ArrivalSpan) -> _Decided:
    """Works out the revisions and carriers that a batch of arrivals gives. It only reads, so a worker can run it."""
    arrivals = store.find(ARRIVALS, Compare("key", ">", span.after), Compare("key", "<", span.before), order=["key"])
    records, stamp = dict.fromkeys(arrival.record for arrival in arrivals), Stamp(span.at, intake.run_id)
    in_git = repository_copies(store, [arrival for arrival in arrivals if is_repository(arrival.feed)])
    known = known_records(store, records, in_git.copies)
    offered = _offers(intake, [arrival for arrival in arrivals if not is_repository(arrival.feed)], known)
    paths = defaultdict(list)
    for arrival in arrivals:
        if arrival.feed == PATHS_FEED:
            paths[arrival.record, arrival.feed].append(arrival.origin)
    current = {record: copy for record, before in known.items() if (copy := before.current)}
    revisions, carriers, former_carriers, new_record = [], list[CarrierRow](), [], KnownRecord()
    for record in (record for record in records if record in offered or record in in_git.copies):
        before, repositories = known.get(record, new_record), in_git.copies.get(record, {})
        offers = offered.get(record, {}) | {feed: copy for feed, copy in repositories.items() if copy}
        if winner := before.winner(offers, repositories):
            if record not in current or winner.observation_id != current[record].observation_id:
                revisions.append(Revision(record, winner.observation_id, winner.feed, before.last_revision))
            current[record] = winner
        elif record in current:
            revisions.append(Revision(record, None, min(repositories), before.last_revision))
        carriers += before.changed_carriers(record, offers, paths, stamp)
        former_carriers += [carrier_prefix(feed) + record for feed, copy in repositories.items() if not copy]
    full = {record for record, copy in current.items() if copy.full}
    stubs = {arrival.record.partition(":")[2] for arrival in arrivals if arrival.stub and arrival.record in full}
    winners = {copy.observation_id for copy in current.values()}
    return _Decided(
        through=span.before,
        arrivals=len(arrivals),
        stale=sum(arrival.observation_id not in winners and arrival.status != DEPARTED for arrival in arrivals),
        sources={record.partition(":")[0] for record in records},
        carriers=carriers,
        former_carriers=former_carriers,
        repository_files=in_git,
        drafted=draft(store, settings, revisions, stamp),
        warnings=[f"{name}: a stub, with only ids and dates, does not replace the record" for name in sorted(stubs)],
    )
