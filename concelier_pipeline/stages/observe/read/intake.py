"""Reads a run's input into the store. No record becomes current until the intake is sealed."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from concelier_pipeline.feeds.git.history import RepositoryChanges
from concelier_pipeline.model.backfill import backfill_run_id, is_backfilled
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.epss import EPSS_FEED
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.problems import InputProblem, rejected
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.model.times import latest_sane_date, now
from concelier_pipeline.stages.observe.problems.bad_records import BadRecords
from concelier_pipeline.stages.observe.problems.group_limit import refuse_oversized_groups
from concelier_pipeline.stages.observe.problems.lifecycle import note_files_read, record_problems, settle_problems
from concelier_pipeline.stages.observe.problems.skipped import (
    forget_earlier_skips,
    note_skipped,
    reject_containers_without_advisories,
)
from concelier_pipeline.stages.observe.problems.source_clashes import refuse_source_clashes
from concelier_pipeline.stages.observe.read.epss_files import offer_epss_day
from concelier_pipeline.stages.observe.read.files import ReadResult, read_all
from concelier_pipeline.stages.observe.read.head_start import HeadStart
from concelier_pipeline.stages.observe.read.repositories import parts_to_read, read_parts
from concelier_pipeline.stages.observe.read.rows import ReadContext, problem_row
from concelier_pipeline.stages.observe.remove.carriers import carrier_prefix, take_over_plain_paths
from concelier_pipeline.stages.observe.remove.deliveries import record_reads
from concelier_pipeline.stages.observe.remove.departures import Departures
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import Compare, Store, key_pages, starting_with
from concelier_pipeline.store.state import (
    FEED_PREFIX,
    REPOSITORY_LOG_PREFIX,
    REPOSITORY_PREFIX,
    FeedRead,
    FeedSnapshot,
    FeedState,
    Intake,
    editing_document,
    editing_state,
)
from concelier_pipeline.store.tables import (
    ARRIVALS,
    CARRIERS,
    DOCUMENTS,
    OBSERVATIONS,
    PATHS_FEED,
    UPSTREAM,
    DocumentRow,
)

_MOST_WRITTEN = 4000


class InputBatch(NamedTuple):
    files: Iterable[InputFile]
    feed: str = PATHS_FEED
    # True if the files are everything that the feed carries, so that an absent record has been removed.
    snapshot: bool = False
    source: str | None = None
    # True if the files are earlier rejections that are being tried again.
    retry: bool = False
    # True if a live feed downloaded the files.
    downloaded: bool = False
    # The files that the live feed could not get.
    unfetched: Sequence[InputProblem] = ()
    # The live feed's own description of this download.
    fetched: FeedRead | None = None
    # The commits to read, for a git repository. `files` is then empty.
    repository: RepositoryChanges | None = None
    # The repository's files as a backfill has read them ahead.
    read_ahead: Iterable[ReadResult] | None = None
    # The first files, which the workers have begun to read. `files` then has only the others.
    head_start: HeadStart | None = None


def repository_batch(changes: RepositoryChanges, read_ahead: Iterable[ReadResult] | None = None) -> InputBatch:
    fetched = FeedRead(live=True, finished=True, from_start=changes.is_whole)
    return InputBatch((), changes.last.feed, fetched=fetched, repository=changes, read_ahead=read_ahead)


def new_intake_id() -> str:
    return secrets.token_hex(4)


def backfill_intake(at: str) -> Intake:
    """Makes an intake whose changes will be dated at a past time."""
    return Intake(new_intake_id(), backfill_run_id(at), at)


def begin_intake(run: Run, allow_removals: bool = False, prepared: Intake | None = None) -> Intake:
    """Starts an intake, and discards what a killed run had read.

    The caller must hold the lease, and must have finished any sealed intake. An intake is `prepared` if some of its
    input was read ahead, since each row that is read names its intake.
    """
    with editing_state(run.store) as state:
        state.intake = intake = prepared or Intake(new_intake_id(), run.id, now(), allow_removals=allow_removals)
    clear_arrivals(run.store)
    return intake


def clear_arrivals(store: Store) -> None:
    for keys in key_pages(store, ARRIVALS, size=10_000):
        store.delete(ARRIVALS, Compare("key", ">=", keys[0]), Compare("key", "<=", keys[-1]))


def read_delivery(run: Run, intake: Intake, delivery: InputBatch, report: Observed) -> None:
    """Reads a batch of files into the intake. Several processes may do so at once, since each only adds rows."""
    store = run.store
    if delivery.snapshot:
        intake.snapshots.setdefault(delivery.feed, FeedSnapshot())
    feed_read = None
    if delivery.snapshot or delivery.fetched:
        feed_read = intake.reads.setdefault(delivery.feed, FeedRead())
        feed_read.include(delivery.fetched or FeedRead(snapshot=True))
    context = ReadContext(intake.id, run.id, delivery.feed, delivery.source, delivery.downloaded)
    begun = delivery.head_start.results if delivery.head_start else ()
    reads, departures = read_all(run, context, delivery.files, begun), None
    if delivery.repository:
        context = repository_context(intake, delivery.feed)
        departures = Departures(store, context, delivery.repository)
        parts = read_parts(run, parts_to_read(context, delivery.repository)) if delivery.read_ahead is None else ()
        reads = chain(delivery.read_ahead or (), (read for _, read in parts))
    record_problems(store, intake, [problem_row(context, file.name, now(), file) for file in delivery.unfetched])
    bad_records = BadRecords(store, delivery.feed) if delivery.downloaded else None
    read_before = report.read
    for read in reads:
        if departures:
            departures.include(read)
            report.note_broken(read.broken_versions)
        _store(store, read)
        intake.feeds = intake.feeds if delivery.retry else sorted({*intake.feeds, delivery.feed})
        if feed_read:
            for share in read.shares:
                feed_read.include(share)
        for name, day in read.epss_days:
            if cause := offer_epss_day(store, intake, name, day, report):
                read.problems.append(problem_row(context._replace(feed=EPSS_FEED), name, now(), rejected(name, cause)))
        if bad_records:
            bad_records.include(read)
        if not delivery.retry:
            note_files_read(store, intake, read)
        record_problems(store, intake, read.problems)
        note_skipped(store, intake, delivery.feed, read, report)
        for feed, edition, complete in read.catalogues:
            intake.snapshots.setdefault(feed, FeedSnapshot()).include(
                FeedSnapshot(edition, edition if complete else "")
            )
        if delivery.snapshot:
            roots = {*read.roots_with_advisories, *(file.root for file in read.skipped)} - {""}
            intake.snapshots[delivery.feed].include(FeedSnapshot(roots=sorted(roots)))
        report.read += len(read.arrivals)
        report.reject([row for row in read.problems if row.kind == "rejected" and not row.records])
        report.warn(read.warnings)
        report_progress("Reading records", report.read)
    if bad_records:
        bad_records.conclude(intake, report.read - read_before, delivery.snapshot, report)
    if departures:
        departures.conclude(intake, report)


def repository_context(intake: Intake, feed: str) -> ReadContext:
    return ReadContext(intake.id, intake.run_id, feed, None, at=intake.began_at)


def seal_intake(run: Run, intake: Intake, report: Observed) -> None:
    """Checks the input as a whole, and seals the intake. If the run is killed after this, the next run finishes it."""
    store = run.store
    refuse_source_clashes(store, intake, report)
    refuse_oversized_groups(store, intake, report)
    reject_containers_without_advisories(store, intake, report)
    forget_earlier_skips(store, intake)
    intake.feeds, intake.containers = [], {}
    for feed, snapshot in intake.snapshots.items():
        take_over_plain_paths(store, feed, snapshot.roots)
        snapshot.roots = []
        snapshot.carried_before = store.count(CARRIERS, *starting_with("key", carrier_prefix(feed)))
        known = _known_editions(store, feed, snapshot, intake)
        snapshot.outdated = "" < snapshot.edition < known.edition
        snapshot.last_whole_edition = max(snapshot.whole_edition, known.whole_edition)
    intake.sealed = True
    with editing_state(store) as state:
        if not state.intake or state.intake.id != intake.id:
            raise ConcelierError("another run took over while this one was reading. Nothing is lost; run it again.")
        state.coverage_changed |= record_reads(store, intake) | settle_problems(store, intake) | intake.has_problems
        for feed, history in intake.repositories.items():
            keys = REPOSITORY_PREFIX + feed, f"{REPOSITORY_LOG_PREFIX}{feed}\t{intake.began_at}"
            store.put(DOCUMENTS, [DocumentRow(key, canonical_json(history)) for key in keys])
        if intake.repositories:
            state.backfill_at = state.backfill_through = intake.began_at if is_backfilled(intake.run_id) else ""
        intake.reads, intake.repositories, intake.mended, intake.superseded = {}, {}, [], []
        state.intake = intake


def _known_editions(store: Store, feed: str, snapshot: FeedSnapshot, intake: Intake) -> FeedState:
    """Returns the dates of the feed's newest catalogues so far.

    A stored date that lies in the future is forgotten, or every later catalogue would count as too old.
    """
    with editing_document(store, FEED_PREFIX + feed, FeedState) as known:
        if snapshot.edition and snapshot.edition <= latest_sane_date(intake.began_at) < known.edition:
            known.edition = known.whole_edition = ""
    return known


def _store(store: Store, read: ReadResult) -> None:
    for rows in batched(read.observations, _MOST_WRITTEN):
        with store.transaction():
            # A record that is stored already comes here only if its stored copy is damaged.
            store.put(UPSTREAM, [upstream for _, upstream in rows])
            store.add(OBSERVATIONS, [observation for observation, _ in rows])
    for arrivals in batched(read.arrivals, _MOST_WRITTEN):
        store.add(ARRIVALS, arrivals)
