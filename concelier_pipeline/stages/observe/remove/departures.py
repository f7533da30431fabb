"""Works out which copies have left the files of a git repository.

A commit names files, and not records. So the table `repository_files` says which copies each file held, and a copy
that a changed or deleted file no longer holds gets a departure: an arrival with the status `departed`.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from concelier_pipeline.feeds.git.history import RepositoryChanges
from concelier_pipeline.model.backfill import RepositoryHistory, is_backfilled
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.problems import InputProblem, doubtful, emptied_file
from concelier_pipeline.queries.problems import held_feeds
from concelier_pipeline.stages.observe.problems.lifecycle import record_problems
from concelier_pipeline.stages.observe.read.files import ReadResult
from concelier_pipeline.stages.observe.read.repositories import file_name, file_of
from concelier_pipeline.stages.observe.read.rows import ReadContext, arrival_key, problem_row
from concelier_pipeline.stages.observe.remove.carriers import carrier_prefix
from concelier_pipeline.stages.observe.remove.deliveries import contents_of_copies
from concelier_pipeline.stages.observe.remove.removals import MOST_REMOVED_PERCENT, record_hold
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store, pages, starting_with
from concelier_pipeline.store.state import (
    COVERAGE_PREFIX,
    REPOSITORY_PREFIX,
    FeedCoverage,
    FeedRead,
    Intake,
    load_document,
)
from concelier_pipeline.store.tables import (
    ARRIVALS,
    CARRIERS,
    DEPARTED,
    REPOSITORY_FILES,
    ArrivalRow,
    ProblemRow,
    RepositoryFileRow,
)

# A commit deletes on purpose, unlike a broken download. So even a small repository may lose this many records at once.
_ALWAYS_REMOVED = 100


def repository_file_row(arrival: ArrivalRow) -> RepositoryFileRow:
    file = file_of(arrival.origin)
    return RepositoryFileRow(f"{file}\t{arrival.observation_id}", file, arrival.record, arrival.observation_id)


class Departures:
    """Follows the files of one repository through one intake."""

    def __init__(self, store: Store, context: ReadContext, changes: RepositoryChanges) -> None:
        self._store, self._context, self._changes = store, context, changes
        self._departed: list[RepositoryFileRow] = []
        self._arrived_records: set[str] = set()
        # The observation id of each copy that a file did not hold before.
        self._new_copies: list[str] = []
        # The changed files that hold no record now, by their base names.
        self._unread: dict[str, str] = {}

    def include(self, read: ReadResult) -> None:
        """Notes the copies that these files have lost.

        It also drops the arrival of each copy that its file held already.
        """
        before = self._store.find(REPOSITORY_FILES, OneOf("file", set(map(file_of, read.names))))
        now = {row.key: row for row in map(repository_file_row, read.arrivals)}
        with_records = {row.file for row in now.values()}
        self._doubt_emptied_files(read, {row.file for row in before} - with_records)
        in_doubt = set(map(file_of, (*(row.file for row in read.problems), *read.incomplete)))
        unread = in_doubt.union(file_of(file.name) for file in read.skipped) - with_records
        self._unread |= {base_name(file): file for file in unread}
        # By file and record, whether the file has a full copy now. A stub has only ids and dates, and replaces no copy.
        is_full: dict[tuple[str, str], bool] = defaultdict(bool)
        for arrival in read.arrivals:
            is_full[file_of(arrival.origin), arrival.record] |= not arrival.stub
        # A file that could not be read whole keeps each record for which it brought no other copy.
        self._departed += [
            row
            for row in before
            if row.key not in now and is_full.get((row.file, row.record), row.file not in in_doubt)
        ]
        self._arrived_records.update(arrival.record for arrival in read.arrivals)
        if not self._changes.is_whole:
            held = {row.key for row in before}
            read.arrivals = [arrival for arrival in read.arrivals if repository_file_row(arrival).key not in held]
            self._new_copies += [row.observation_id for key, row in now.items() if key not in held]

    def _doubt_emptied_files(self, read: ReadResult, emptied: set[str]) -> None:
        for file in read.skipped:
            if file.problem and not file.problem.blocks_removals and file_of(file.name) in emptied:
                read.problems.append(self._problem_row(emptied_file(file.name, file.problem.cause)))

    def _problem_row(self, problem: InputProblem) -> ProblemRow:
        return problem_row(self._context, problem.name, self._context.at, problem)

    def conclude(self, intake: Intake, report: Observed) -> None:
        """Stores the departures, unless they are held back, and notes how far the repository has been read."""
        store, feed, changes = self._store, self._context.feed, self._changes
        if changes.is_whole:
            self._departed += self._absent_from_whole()
        self._follow_damaged_moves(intake)
        lost = {row.record for row in self._departed} - self._arrived_records
        kept = lost if self._holds_back(intake, len(lost), report) else ()
        departed = [row for row in self._departed if row.record not in kept]
        for rows in batched(departed, PAGE_SIZE):
            store.add(ARRIVALS, [self._arrival(row, DEPARTED) for row in rows])
        self._count_contents(intake.reads[feed], departed)
        known = load_document(store, REPOSITORY_PREFIX + feed, RepositoryHistory)
        sources = {*known.sources, *(record.partition(":")[0] for record in self._arrived_records)}
        began_at = known.began_at or (intake.began_at if sources else "")
        intake.repositories[feed] = RepositoryHistory(
            began_at, changes.last.id, changes.last.at, changes.folder, tuple(sorted(sources))
        )

    def _absent_from_whole(self) -> Iterator[RepositoryFileRow]:
        """Yields the copies of files that are gone, and those in no file at all, such as a take-back restores."""
        store, feed = self._store, self._context.feed
        present, in_files = {file_name(feed, path) for path in self._changes.versions}, set(self._arrived_records)
        for page in pages(store, REPOSITORY_FILES, *starting_with("key", f"{feed}/")):
            in_files.update(row.record for row in page)
            yield from (row for row in page if row.file not in present)
        for carriers in pages(store, CARRIERS, *starting_with("key", carrier_prefix(feed))):
            strays = (carrier for carrier in carriers if carrier.record not in in_files)
            yield from (RepositoryFileRow(row.key, f"{feed}/", row.record, row.observation_id) for row in strays)

    def _follow_damaged_moves(self, intake: Intake) -> None:
        """Keeps a record whose file is gone, if an unreadable file of the same name has come to another folder."""
        for row in self._departed if self._unread else ():
            file = self._unread.get(base_name(row.file), row.file)
            if file != row.file and row.record not in self._arrived_records:
                self._store.add(ARRIVALS, [self._arrival(replace(row, file=file), "active")])
                self._new_copies.append(row.observation_id)
                self._arrived_records.add(row.record)
                doubt = doubtful("it holds no advisory, and a file of its name that held one is gone")
                record_problems(self._store, intake, [self._problem_row(replace(doubt, name=file))])

    def _count_contents(self, read: FeedRead, departed: list[RepositoryFileRow]) -> None:
        """Makes the read count all of the repository's records, since the counts decide which databases are whole."""
        read.counts_all = True
        if self._changes.is_whole:
            return
        holding = load_document(self._store, COVERAGE_PREFIX + self._context.feed, FeedCoverage).holding
        read.contents = holding.contents
        for ids in batched(self._new_copies, PAGE_SIZE):
            read.contents.add(contents_of_copies(self._store, ids))
        for rows in batched(departed, PAGE_SIZE):
            read.contents.subtract(contents_of_copies(self._store, [row.observation_id for row in rows]))
        if read.limit is None:
            # The summary of a mirror still holds when a commit leaves that file alone.
            read.limit = holding.limit

    def _holds_back(self, intake: Intake, lost: int, report: Observed) -> bool:
        """Decides whether the lost records stay current until an operator allows their removal.

        They stay after a rewritten branch. They also stay if new commits remove very many, since every package would
        then pass. A backfill applies such commits, because they are what the database said on that day.
        """
        store, feed, changes = self._store, self._context.feed, self._changes
        if not (lost or changes.is_whole):
            return False
        was_held = changes.is_whole and feed in held_feeds(store)
        carried = store.count(CARRIERS, *starting_with("key", carrier_prefix(feed))) if lost > _ALWAYS_REMOVED else 0
        too_many = bool(carried) and 100 * lost > MOST_REMOVED_PERCENT * carried and not is_backfilled(intake.run_id)
        cause = None
        if lost and (too_many or changes.is_rewritten or was_held) and not intake.allow_removals:
            branch = "the rewritten branch" if changes.is_rewritten else "the branch"
            report.held[feed] = cause = (
                f"{branch} lacks {lost:,} of the feed's records, and they were not removed. "
                "If they are really gone, run again with --allow-removals"
            )
        if cause or was_held:
            record_hold(store, intake, feed, cause, too_many)
        return bool(cause)

    def _arrival(self, row: RepositoryFileRow, status: str) -> ArrivalRow:
        feed = self._context.feed
        key = arrival_key(self._context.intake, row.record, feed, status, f"{row.file}\t{row.observation_id}")
        return ArrivalRow(key, row.record, feed, "", row.observation_id, "", status, None, 0, origin=row.file)
