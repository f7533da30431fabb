"""Keeps track of how much of each feed the tenant holds. `queries.coverage` works out the coverage from that."""

from collections import Counter
from collections.abc import Collection, Sequence

from concelier_pipeline.model.coverage import FeedContents, FeedHolding
from concelier_pipeline.queries.coverage.databases import contents_of
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.snapshot.linksets import each_observation
from concelier_pipeline.stages.observe.remove.carriers import carrier_prefix
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store, column_pages, starting_with
from concelier_pipeline.store.state import (
    COVERAGE_PREFIX,
    FeedCoverage,
    FeedRead,
    Intake,
    editing_document,
    editing_state,
    load_documents,
)
from concelier_pipeline.store.tables import CARRIERS, REVISIONS


def record_reads(store: Store, intake: Intake) -> bool:
    """Stores what the intake read of each feed as it is sealed, and tells whether any holding changed."""
    has_changed = False
    for feed, read in intake.reads.items():
        with editing_document(store, COVERAGE_PREFIX + feed, FeedCoverage) as coverage:
            earlier = coverage.holding
            if read.contents.records or read.snapshot or read.counts_all:
                coverage.last_run, coverage.before_last_run = intake.run_id, earlier
            coverage.must_start_over = (coverage.must_start_over and not read.from_start) or (
                read.broken and not earlier.complete
            )
            coverage.holding = _holding_after(earlier, read, coverage.must_start_over)
            coverage.ecosystems = sorted({*coverage.ecosystems, *_ecosystems_in(read.contents)})
            has_changed |= coverage.holding != earlier
    return has_changed


def _holding_after(earlier: FeedHolding, read: FeedRead, lacks_start: bool) -> FeedHolding:
    still_complete = earlier.complete and earlier.limit == read.limit
    if read.broken:
        # The feed's earlier records are still there, but a broken read proves nothing more.
        return FeedHolding(
            read.contents if read.counts_all else earlier.contents, still_complete, read.live, read.limit
        )
    if read.snapshot:
        return FeedHolding(read.contents, True, read.live, read.limit)
    complete = still_complete or (read.finished and not lacks_start)
    contents = read.contents if read.counts_all else earlier.contents.updated(read.contents)
    return FeedHolding(contents, complete, read.live, read.limit)


def _ecosystems_in(contents: FeedContents) -> set[str]:
    return {label.partition("\t")[0] for label in contents.counts}


def take_back_reads(store: Store, run_ids: Collection[str]) -> None:
    """Withdraws the coverage that depended on these runs.

    If a feed's last read is taken back, the feed's coverage returns to what it was before that read. If an earlier
    read is taken back, the tenant lacks records that later reads relied on, so the feed gives no coverage until it
    is read whole again.
    """
    changed = set(store.select(REVISIONS, ("feed", "run_id"), OneOf("run_id", run_ids)))
    for feed, known in load_documents(store, COVERAGE_PREFIX, FeedCoverage).items():
        runs = {run_id for run_id in run_ids if run_id == known.last_run or (feed, run_id) in changed}
        if runs:
            with (
                editing_state(store) as state,
                editing_document(store, COVERAGE_PREFIX + feed, FeedCoverage) as coverage,
            ):
                coverage.holding = known.before_last_run if runs == {known.last_run} else FeedHolding()
                coverage.last_run, coverage.before_last_run = "", FeedHolding()
                coverage.must_start_over = state.coverage_changed = True


def adopt_earlier_feeds(run: Run) -> None:
    """Counts, once, the records of each feed and snapshot that an earlier release read."""
    store = run.store
    known = load_documents(store, COVERAGE_PREFIX, FeedCoverage)
    for feed, fetched in load_documents(store, FETCH_PREFIX, FetchState).items():
        if feed in known or not (fetched.downloads or fetched.last_success):
            continue
        pages = column_pages(store, CARRIERS, ("key", "observation_id"), *starting_with("key", carrier_prefix(feed)))
        contents = FeedContents()
        for share in in_parallel(run, contents_of_copies, ([copy for _, copy in page] for page in pages)):
            contents.add(share)
        with editing_state(store) as state, editing_document(store, COVERAGE_PREFIX + feed, FeedCoverage) as coverage:
            coverage.holding = FeedHolding(contents, bool(fetched.last_success), live=bool(fetched.last_attempt))
            coverage.ecosystems = sorted(_ecosystems_in(contents))
            state.coverage_changed = True


def contents_of_copies(store: Store, observation_ids: Sequence[str]) -> FeedContents:
    """Counts a copy once for each time that it is listed, since several files of a repository can hold it."""
    times = Counter(observation_ids)
    return contents_of(record for copy, record in each_observation(store, times) for _ in range(times[copy]))
