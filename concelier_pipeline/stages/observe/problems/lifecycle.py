"""Opens and closes input problems. A run opens a problem; a later read settles it, or a person dismisses it."""

from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from concelier_pipeline.feeds.live.record_files import UnreadRecords, with_its_record
from concelier_pipeline.formats.files.names import JSON_LINES_SUFFIXES, plain_name
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.origins import lies_within
from concelier_pipeline.model.problems import Clues, InputProblem, rejected
from concelier_pipeline.queries.problems import read_problems
from concelier_pipeline.stages.observe.read.files import ReadResult
from concelier_pipeline.stages.observe.read.rows import ReadContext, problem_row
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import PAGE_SIZE, NoneOf, OneOf, Store, get
from concelier_pipeline.store.state import (
    SETTLED_PREFIX,
    Intake,
    SettledProblems,
    editing_document,
    editing_state,
    load_document,
)
from concelier_pipeline.store.tables import (
    ARRIVALS,
    DISMISSED,
    OBSERVATIONS,
    OPEN,
    PATHS_FEED,
    PROBLEMS,
    SETTLED,
    UPSTREAM,
    ArrivalRow,
    ProblemRow,
)

# Given in place of a name, this dismisses every open problem.
ALL = "*"

_IS_OPEN = OneOf("open", [OPEN])


def record_problems(store: Store, intake: Intake, rows: list[ProblemRow]) -> None:
    if not rows:
        return
    intake.has_problems = True
    with store.transaction():
        same = OneOf("id", [row.id for row in rows]), OneOf("open", [DISMISSED])
        dismissed = {problem_id for (problem_id,) in store.select(PROBLEMS, ["id"], *same)}
        store.put(
            PROBLEMS,
            [replace(row, open=DISMISSED) if row.id in dismissed and _stays_dismissed(row) else row for row in rows],
        )


def _stays_dismissed(row: ProblemRow) -> bool:
    """Tells whether a dismissal still holds. A file that cannot be opened, or a feed, may fail anew each time."""
    return row.kind not in ("rejected", "unfetched") or bool(row.records or decompress(row.data))


def problems_of_intake(store: Store, intake: Intake, feed: str) -> list[InputProblem]:
    """Returns the problems that this intake met in a feed, dismissed ones included, without their bytes."""
    where = OneOf("open", [OPEN, DISMISSED]), OneOf("feed", [feed]), OneOf("intake", [intake.id])
    return read_problems(store, *where)


def note_files_read(store: Store, intake: Intake, read: ReadResult) -> None:
    """Notes the earlier problems of the files that were read again. They are settled when the intake is sealed."""
    where = _IS_OPEN, OneOf("file", _files_read(read)), NoneOf("intake", [intake.id])
    for problem_id, feed, file, name, clues in store.select(PROBLEMS, ("id", "feed", "file", "name", "clues"), *where):
        if not (feed == PATHS_FEED and name == file and _holds_other_packages(store, read, file, clues)):
            intake.mended.append(problem_id)


def _files_read(read: ReadResult) -> set[str]:
    """Returns the names of the files that were read, and of the archives and named folders that hold them."""
    files = {name[:end] for name in read.names for end in (None, name.find("!"), name.rfind("!")) if end != -1}
    return files.union(read.roots_with_advisories, (file.root for file in read.skipped))


def _holds_other_packages(store: Store, read: ReadResult, file: str, earlier_clues: str) -> bool:
    """Tells whether a path was reused for other packages, as when each day's record is saved as `new.json`.

    Reading a reused path does not settle the earlier problem with that path.
    """
    if not (named_before := _tags_in(earlier_clues)):
        return False
    copies = [arrival.observation_id for arrival in read.arrivals if arrival.origin == file]
    named = {tag for row in get(store, OBSERVATIONS, copies).values() for tag in row.tags if tags.is_of_package(tag)}
    named.update(tag for row in read.problems if row.file == file for tag in _tags_in(row.clues))
    return bool(named) and named.isdisjoint(named_before)


def _tags_in(clues: str) -> tuple[str, ...]:
    return msgspec.json.decode(clues, type=Clues).tags


def settle_problems(store: Store, intake: Intake) -> bool:
    """Closes the earlier problems that the intake has overcome, and tells whether there were any.

    Call it in the transaction that seals the intake. A run that is killed before then has made no record current, so
    the problems must stay open.
    """
    not_met_again = _IS_OPEN, NoneOf("intake", [intake.id])
    settled = {
        problem_id
        for ids in batched(intake.mended, PAGE_SIZE)
        for (problem_id,) in store.select(PROBLEMS, ["id"], OneOf("id", ids), *not_met_again)
    }
    for feed, read in intake.reads.items():
        earlier = store.select(PROBLEMS, ("id", "kind", "records"), OneOf("feed", [feed]), *not_met_again)
        current = problems_of_intake(store, intake, feed) if earlier else []
        is_whole = read.snapshot and read.contents.records > 0 and not any(met.blocks_removals for met in current)
        still_unread = UnreadRecords(current)
        for problem_id, kind, records in earlier:
            if kind == "unfetched":
                is_settled = read.finished or read.snapshot
            else:
                is_settled = is_whole and kind != "held" and not any(map(still_unread.has, records.splitlines()))
            settled.update([problem_id] if is_settled else ())
    settle(store, intake.run_id, settled)
    close_problems(store, intake.superseded, SETTLED)
    return bool(settled)


def settle(store: Store, run_id: str, ids: Collection[str]) -> None:
    """Closes the problems, and notes which run did it."""
    if ids:
        with editing_document(store, SETTLED_PREFIX + run_id, SettledProblems) as settled:
            settled.ids = sorted({*settled.ids, *ids})
            close_problems(store, ids, SETTLED)


def reopen_problems(store: Store, run_ids: Collection[str]) -> None:
    """Opens the problems that these runs settled, since the good copies are about to be taken back."""
    for run_id in run_ids:
        if ids := load_document(store, SETTLED_PREFIX + run_id, SettledProblems).ids:
            with editing_state(store) as state:
                update_problems(store, ids, open=OPEN)
                state.coverage_changed = True


def close_problems(store: Store, ids: Collection[str], outcome: int) -> None:
    update_problems(store, ids, open=outcome)


def update_problems(store: Store, ids: Collection[str], **columns: int) -> None:
    # The batches are small, because a row holds a whole file.
    for batch in batched(sorted(ids), 20):
        store.put(PROBLEMS, [replace(row, **columns) for row in get(store, PROBLEMS, batch).values()])


def complete_problem(store: Store, row: ProblemRow) -> None:
    """Works out the record and the clues of an open rejection that an earlier release stored without them."""
    if row.open == OPEN and row.clues == PROBLEMS.defaults["clues"]:
        problem = InputProblem(row.kind, row.cause, row.name, records=tuple(row.records.splitlines()))
        problem = with_its_record(row.feed, row.file, replace(problem, data=decompress(row.data)))
        # The rest of the file is not stored, so a broken line without a line end is assumed to be the file's last line.
        is_last_line = plain_name(row.file).endswith(JSON_LINES_SUFFIXES) and not problem.data.endswith(b"\n")
        fresh = problem_row(ReadContext(row.intake, "", row.feed, None), row.file, row.at, problem, is_last_line)
        store.put(PROBLEMS, [replace(row, records=fresh.records, clues=fresh.clues)])


def reject_arrivals(store: Store, intake: Intake, refused: Sequence[tuple[ArrivalRow, str]], report: Observed) -> None:
    """Rejects records that were read, but must not become current. `refused` pairs each arrival with its cause."""
    for batch in batched(refused, PAGE_SIZE):
        ids = [arrival.observation_id for arrival, _ in batch]
        observations, upstream = get(store, OBSERVATIONS, ids), get(store, UPSTREAM, ids)
        rows = []
        for arrival, cause in batch:
            copy = observations[arrival.observation_id]
            file, context = (
                arrival.origin or copy.origin,
                ReadContext(intake.id, intake.run_id, arrival.feed, copy.source),
            )
            problem = rejected(file, cause, decompress(upstream[copy.id].data))
            rows.append(replace(problem_row(context, file, intake.began_at, problem), id=copy.id))
        with store.transaction():
            record_problems(store, intake, rows)
            store.delete(ARRIVALS, OneOf("key", [arrival.key for arrival, _ in batch]))
        report.reject(rows)
        report.read -= len(batch)


def dismiss_problems(store: Store, names: Sequence[str]) -> int:
    """Closes the problems of these names, or in these files, folders and archives, and returns their number."""
    problems = store.select(PROBLEMS, ("id", "file", "name"), _IS_OPEN, NoneOf("kind", ["held"]))
    ids: set[str] = set()
    for asked in names:
        # The name is also tried as typed, because the names of a feed's files are not paths.
        spellings = {asked.rstrip("/"), path_text(Path(asked).absolute())}
        found = {
            problem_id
            for problem_id, file, name in problems
            if asked == ALL or name in spellings or any(lies_within(file, spelling) for spelling in spellings)
        }
        if not asked or (not found and asked != ALL):
            raise NotFoundError(f"no open rejection is named {asked!r}; see `concelier status --tenant {store.tenant}`")
        ids |= found
    with editing_state(store) as state:
        state.coverage_changed |= bool(ids)
    close_problems(store, ids, DISMISSED)
    return len(ids)
