"""Deriving observations again from the stored upstream records, as after a reader fix."""

from collections import defaultdict

from msgspec.structs import replace

from concelier_pipeline.formats.reader import derive, read_file
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.reading import InputFile, Record
from concelier_pipeline.model.times import latest_sane_date, now
from concelier_pipeline.stages.observe.choose import finish_intake
from concelier_pipeline.stages.observe.intake import InputBatch, begin_intake, read_delivery, seal_intake
from concelier_pipeline.stages.observe.problems import close_problems, complete_problem
from concelier_pipeline.stages.observe.revisions import last_revisions
from concelier_pipeline.stages.observe.rows import Arrived, arrival_row, observation_row
from concelier_pipeline.stages.observe.taking_back import taken_back_copies
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.packing import DAMAGE, decompress
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, NoneOf, OneOf, Store, get, key_pages, pages
from concelier_pipeline.store.state import Intake, editing_state, load_state
from concelier_pipeline.store.tables import (
    ARRIVALS,
    OBSERVATIONS,
    OPEN,
    PATHS_FEED,
    PROBLEMS,
    SETTLED,
    UPSTREAM,
    ObservationRow,
    ProblemRow,
    UpstreamRow,
)

Pair = tuple[ObservationRow, ObservationRow]


def derive_again(store: Store, ids: list[str]) -> tuple[int, list[Pair], dict[str, str]]:
    """How many were read; the stored and the fresh row of those that differ; by id, why some cannot be read."""
    upstream = get(store, UPSTREAM, ids)
    differing, faults = [], {}
    for row in store.find(OBSERVATIONS, OneOf("id", ids)):
        try:
            fresh = _fresh_row(store.tenant, row, upstream.get(row.id))
        except (ValueError, *DAMAGE) as error:
            faults[row.id] = f"{row.advisory_id}: {error}"
        else:
            if fresh != row:
                differing.append((row, fresh))
    return len(ids), differing, faults


def _fresh_row(tenant: str, row: ObservationRow, upstream: UpstreamRow | None) -> ObservationRow:
    if upstream is None:
        raise ValueError("its upstream record is missing")
    record = decompress(upstream.data)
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
    """The first half of a replay. Gives the source and id of each record whose current copy may be the wrong one."""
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
    """The reader version is recorded last, so the next run repeats a replay that was killed."""
    store = run.store
    intake = begin_intake(run)
    for records in batched(sorted(in_doubt), PAGE_SIZE):
        _offer_better_copies(store, intake, records)
    mended = _reread_rejections(run, intake, report)
    seal_intake(run, intake, report)
    finish_intake(run, report)
    for ids in batched(mended, PAGE_SIZE):
        # One that this intake refused again stays open.
        earlier = store.select(PROBLEMS, ["id"], OneOf("id", ids), NoneOf("intake", [intake.id]))
        close_problems(store, [rejection_id for (rejection_id,) in earlier], SETTLED)
    with editing_state(store) as state:
        state.reader_version = READER_VERSION


def _offer_better_copies(store: Store, intake: Intake, records: list[tuple[str, str]]) -> None:
    """A copy that once lost may win today: its date is read otherwise, or it lost to a stub or to a mistyped date."""
    last = last_revisions(store, [record_key(*record) for record in records])
    copies: dict[str, dict[str, ObservationRow]] = defaultdict(dict)
    for row in store.find(OBSERVATIONS, OneOf("tags", [tags.name(fold(name)) for _, name in records])):
        copies[record_key(row.source, row.advisory_id)][row.id] = row
    mistakes = taken_back_copies(store, list(last))
    for record, revision in last.items():
        if revision.change != "removed" and (current := copies[record].get(revision.observation_id)):
            better = [row for row in copies[record].values() if _is_better(row, current, revision.at)]
            store.add(ARRIVALS, [arrival_row(intake.id, row, row.feed) for row in better if row.id not in mistakes])


def _is_better(row: ObservationRow, current: ObservationRow, current_since: str) -> bool:
    if row.stub != current.stub:
        return not row.stub
    if _is_misdated(row) or _is_misdated(current):
        return not _is_misdated(row) and row.ingested_at > current_since
    return (row.modified_at or "") > (current.modified_at or "")


def _is_misdated(row: ObservationRow) -> bool:
    return (row.modified_at or "") > latest_sane_date(row.ingested_at)


def _reread_rejections(run: Run, intake: Intake, report: Observed) -> list[str]:
    """Gives the rejections that now read whole, to be closed once their records are chosen."""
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
    """Whether the record has since been removed or got a newer copy. The rejected copy must not undo that."""
    observation = record.observation
    for last in last_revisions(store, [record_key(observation.source, observation.advisory_id)]).values():
        if last.at >= rejection.at:
            [(modified_at,)] = store.select(OBSERVATIONS, ["modified_at"], OneOf("id", [last.observation_id]))
            return last.change == "removed" or (observation.modified_at or "") <= (modified_at or "")
    return False
