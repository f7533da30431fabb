"""Works out which copies have left the files of a git repository.

A commit names files, and not records. So the table `repository_files` says which copies each file held, and a copy
that a changed or deleted file no longer holds gets a departure: an arrival with the status `departed`.
"""

from msgspec.structs import replace

from concelier_pipeline.feeds.git.history import RepositoryChanges
from concelier_pipeline.model.backfill import RepositoryHistory, is_backfilled
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.problems import doubtful
from concelier_pipeline.queries.problems import held_feeds
from concelier_pipeline.stages.observe.read.files import ReadResult
from concelier_pipeline.stages.observe.read.repositories import file_name, file_of
from concelier_pipeline.stages.observe.read.rows import ReadContext, arrival_key, problem_row
from concelier_pipeline.stages.observe.remove.carriers import carrier_prefix
from concelier_pipeline.stages.observe.remove.removals import MOST_REMOVED_PERCENT, record_hold
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store, pages, starting_with
from concelier_pipeline.store.state import COVERAGE_PREFIX, REPOSITORY_PREFIX, FeedCoverage, Intake, load_document
from concelier_pipeline.store.tables import (
    ARRIVALS,
    CARRIERS,
    DEPARTED,
    REPOSITORY_FILES,
    ArrivalRow,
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
        self._arrived: set[str] = set()

    def include(self, read: ReadResult) -> None:
        """Notes the copies that these files have lost, and drops the arrivals of those that they held already."""
        before = self._store.find(REPOSITORY_FILES, OneOf("file", set(map(file_of, read.names))))
        now = {row.key: row for row in map(repository_file_row, read.arrivals)}
        read_again = {(row.file, row.record) for row in now.values()}
        self._doubt_emptied_files(read, {row.file for row in before} - {row.file for row in now.values()})
        # A file that could not be read whole keeps each record for which it brought no other copy.
        in_doubt = set(map(file_of, (*(row.file for row in read.problems), *read.incomplete)))
        self._departed += [
            row
            for row in before
            if row.key not in now and (row.file not in in_doubt or (row.file, row.record) in read_again)
        ]
        self._arrived.update(arrival.record for arrival in read.arrivals)
        if not self._changes.is_whole:
            held = {row.key for row in before}
            read.arrivals = [arrival for arrival in read.arrivals if repository_file_row(arrival).key not in held]

    def _doubt_emptied_files(self, read: ReadResult, emptied: set[str]) -> None:
        for file in read.skipped:
            if file.problem and not file.problem.blocks_removals and file_of(file.name) in emptied:
                problem = doubtful(f"{file.problem.cause}, and the file held an advisory before")
                read.problems.append(
                    problem_row(self._context, file.name, self._context.at, replace(problem, name=file.name))
                )

    def conclude(self, intake: Intake, report: Observed) -> None:
        """Stores the departures, unless they are held back, and notes how far the repository has been read."""
        store, feed, changes = self._store, self._context.feed, self._changes
        if changes.is_whole:
            present = {file_name(feed, path) for path in changes.versions}
            for page in pages(store, REPOSITORY_FILES, *starting_with("key", f"{feed}/")):
                self._departed += [row for row in page if row.file not in present]
        elif (read := intake.reads[feed]).limit is None:
            # The summary of a mirror still holds when a commit leaves that file alone.
            read.limit = load_document(store, COVERAGE_PREFIX + feed, FeedCoverage).holding.limit
        lost = {row.record for row in self._departed} - self._arrived
        kept = lost if self._holds_back(intake, len(lost), report) else ()
        for rows in batched((row for row in self._departed if row.record not in kept), PAGE_SIZE):
            store.add(ARRIVALS, map(self._departure, rows))
        known = load_document(store, REPOSITORY_PREFIX + feed, RepositoryHistory)
        sources = {*known.sources, *(record.partition(":")[0] for record in self._arrived)}
        began_at = known.began_at or (intake.began_at if sources else "")
        intake.repositories[feed] = RepositoryHistory(
            began_at, changes.last.id, changes.last.at, changes.folder, tuple(sorted(sources))
        )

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

    def _departure(self, row: RepositoryFileRow) -> ArrivalRow:
        feed = self._context.feed
        key = arrival_key(self._context.intake, row.record, feed, DEPARTED, row.key)
        return ArrivalRow(key, row.record, feed, "", row.observation_id, "", DEPARTED, None, 0, origin=row.file)
