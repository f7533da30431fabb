"""Derives observations again from the stored upstream records, for example after a reader is fixed."""

from collections import defaultdict
from operator import itemgetter

from msgspec.structs import replace

from concelier_pipeline.formats.reader import derive, read_file
from concelier_pipeline.linking.current_copy import Copy, Outcome, choose_again, copy_of
from concelier_pipeline.model import tags
from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.reading import InputFile, Record
from concelier_pipeline.model.times import now
from concelier_pipeline.stages.observe.choose.current_copies import finish_intake
from concelier_pipeline.stages.observe.choose.revisions import last_revisions
from concelier_pipeline.stages.observe.choose.stored_copies import StoredCopy, id_after, logs_of, stored_copies
from concelier_pipeline.stages.observe.problems.lifecycle import complete_problem, settle
from concelier_pipeline.stages.observe.read.intake import InputBatch, begin_intake, read_delivery, seal_intake
from concelier_pipeline.stages.observe.read.rows import Arrived, arrival_row, observation_row
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.packing import DAMAGE, LOST, DamagedError, compress, decompress
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, NoneOf, OneOf, Store, get, key_pages, pages
from concelier_pipeline.store.state import Intake, editing_state, load_state
from concelier_pipeline.store.tables import (
    ARRIVALS,
    OBSERVATIONS,
    OPEN,
    PATHS_FEED,
    PROBLEMS,
    SETTLED,
    TAKEN_BACK,
    UPSTREAM,
    ObservationRow,
    ProblemRow,
    RevisionRow,
    UpstreamRow,
)

Pair = tuple[ObservationRow, ObservationRow]


def derive_again(store: Store, ids: list[str]) -> tuple[int, list[Pair], dict[str, str]]:
    """Derives these observations again, without storing them.

    Returns the number of ids, the stored and the fresh row of each observation that differs, and the cause by id for
    each record that cannot be read.
    """
    upstream = get(store, UPSTREAM, ids)
    differing, faults = [], {}
    for row in store.find(OBSERVATIONS, OneOf("id", ids)):
        try:
            fresh = _fresh_row(store.tenant, row, upstream.get(row.id))
        except ValueError as error:
            faults[row.id] = f"{row.advisory_id}: {error}"
            # The observation keeps its earlier content, and is marked so that its source can bring the record again.
            fresh = replace(row, reader_version=0, derived=compress(decompress(row.derived)))
        if fresh != row:
            differing.append((row, fresh))
    return len(ids), differing, faults


def _fresh_row(tenant: str, row: ObservationRow, upstream: UpstreamRow | None) -> ObservationRow:
    try:
        record = decompress(upstream.data if upstream else LOST)
    except DamagedError:
        raise ValueError("its upstream record is damaged or missing") from None
    arrived = Arrived(row.ingested_at, row.feed, row.origin, row.run_id)
    fresh = observation_row(tenant, Record(record, derive(record, row.source)), arrived)
    if fresh.id != row.id:
        raise ValueError("its upstream record no longer gives the same id")
    return fresh


def says_the_same(old: ObservationRow, new: ObservationRow) -> bool:
    try:
        same_content = old.derived == new.derived or decompress(old.derived) == decompress(new.derived)
    except DAMAGE:
        return False
    return same_content and replace(old, derived=new.derived, reader_version=new.reader_version) == new


def rederive_if_due(run: Run, report: Observed, asked: bool) -> set[tuple[str, str]] | None:
    """Derives all observations again, which is the first half of a replay. Returns None if no replay is due.

    Otherwise it returns the source and id of each record whose current copy may have been wrongly chosen.
    """
    store = run.store
    if not asked and load_state(store).reader_version == READER_VERSION:
        return None
    with editing_state(store) as state:
        state.reader_version = 0
    done, total = 0, store.count(OBSERVATIONS)
    in_doubt = set(store.select(OBSERVATIONS, ("source", "advisory_id"), Compare("modified_at", ">", now())))
    for count, differing, faults in in_parallel(run, derive_again, key_pages(store, OBSERVATIONS, size=500)):
        changed = [(old, new) for old, new in differing if not says_the_same(old, new)]
        with editing_state(store) as state:
            store.put(OBSERVATIONS, [new for _, new in differing])
            state.relink_all |= bool(changed)
        in_doubt.update((new.source, new.advisory_id) for old, new in changed if old.modified_at != new.modified_at)
        report.rederived += len(changed)
        report.warn([f"{cause}; it keeps its earlier reading" for cause in faults.values()])
        done += count
        report_progress("Deriving observations again", done, total)
    return in_doubt.union(store.select(OBSERVATIONS, ("source", "advisory_id"), Compare("stub", ">", 0)))


def finish_replay(run: Run, in_doubt: set[tuple[str, str]], report: Observed) -> None:
    """Chooses again among the copies of the records in doubt, and retries the rejections.

    The reader version is recorded last, so the next run repeats a replay that was killed.
    """
    store = run.store
    intake = begin_intake(run)
    for records in batched(sorted(in_doubt), PAGE_SIZE):
        _offer_better_copies(store, intake, records)
    mended = _reread_rejections(run, intake, report)
    seal_intake(run, intake, report)
    finish_intake(run, report)
    for ids in batched(mended, PAGE_SIZE):
        # A rejection that this intake refused again stays open.
        earlier = store.select(PROBLEMS, ["id"], OneOf("id", ids), NoneOf("intake", [intake.id]))
        settle(store, run.id, [rejection_id for (rejection_id,) in earlier])
    with editing_state(store) as state:
        state.reader_version = READER_VERSION


def _offer_better_copies(store: Store, intake: Intake, records: list[tuple[str, str]]) -> None:
    """Adds an arrival for each stored copy that would beat its record's current copy today.

    A copy that once lost may win now if its date is read differently, or if it lost to a stub or to a mistyped date.
    """
    copies: dict[str, dict[str, StoredCopy]] = defaultdict(dict)
    for copy in stored_copies(store, OneOf("tags", [tags.name(fold(name)) for _, name in records])).values():
        copies[record_key(copy.source, copy.advisory_id)][copy.id] = copy
    better = []
    for record, log in logs_of(store, [record_key(*record) for record in records]).items():
        winner = choose_again(_history(log, copies[record]))
        if winner and id_after(log[-1]) not in (None, winner.observation_id):
            better.append(winner.observation_id)
    store.add(ARRIVALS, [arrival_row(intake.id, row, row.feed) for row in get(store, OBSERVATIONS, better).values()])


def _history(log: list[RevisionRow], copies: dict[str, StoredCopy]) -> list[tuple[Outcome, Copy | None]]:
    """Lists a record's revisions and its losing copies in order. A loser follows the revision of its own run."""
    steps: list[tuple[str, Outcome, Copy | None]] = []
    for row in log:
        copy = copies.get(id_after(row) or "")
        is_imposed = row.feed in (TAKEN_BACK, OWN_SOURCE) or is_repository(row.feed) or not copy
        outcome: Outcome = "imposed" if is_imposed else "chosen"
        steps.append((row.at, outcome, copy.from_feed(row.feed) if copy else None))
    chosen, times = {row.observation_id for row in log}, {row.run_id: row.at for row in log}
    losers = (copy for copy in copies.values() if copy.id not in chosen and not is_repository(copy.feed))
    steps += [(times.get(copy.run_id, copy.ingested_at), "lost", copy.from_feed(copy.feed)) for copy in losers]
    return [(outcome, copy) for _, outcome, copy in sorted(steps, key=itemgetter(0))]


def _reread_rejections(run: Run, intake: Intake, report: Observed) -> list[str]:
    """Retries the rejections. Returns the ids of those that now read whole, to close once their records are chosen."""
    mended: list[str] = []
    for page in pages(run.store, PROBLEMS, size=20):
        # A feed's settled file was replaced by a later one. A plain path may have been reused for other records.
        for row in (row for row in page if row.open == OPEN or (row.open == SETTLED and row.feed == PATHS_FEED)):
            complete_problem(run.store, row)
            reading = read_file(InputFile(row.name, decompress(row.data)), row.source_override)
            if files := [InputFile(row.name, r.upstream) for r in reading.records if not _overtaken(run.store, r, row)]:
                read_delivery(run, intake, InputBatch(files, row.feed, source=row.source_override, retry=True), report)
            if row.open and reading.records and not reading.rejections:
                mended.append(row.id)
    return mended


def _overtaken(store: Store, record: Record, rejection: ProblemRow) -> bool:
    """Tells whether a later removal or copy would have replaced the rejected copy, had it been read in its time."""
    row = observation_row(store.tenant, record, Arrived(rejection.at, rejection.feed, rejection.file, ""))
    for last in last_revisions(store, [record_key(row.source, row.advisory_id)]).values():
        if last.at >= rejection.at:
            rejected = copy_of(row.id, row.content_hash, row.status, row.modified_at, row.stub, rejection.at, row.feed)
            later = stored_copies(store, OneOf("id", [id_after(last) or ""])).values()
            history: list[tuple[Outcome, Copy | None]] = [("chosen", copy.from_feed(last.feed)) for copy in later]
            return not later or choose_again([("chosen", rejected), *history]) != rejected
    return False
