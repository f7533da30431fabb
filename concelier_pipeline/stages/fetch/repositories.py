"""Fetches a git repository's branch into the home folder, for a feed or for a backfill."""

from concelier_pipeline.feeds.git.databases import public_address, split_address
from concelier_pipeline.feeds.git.history import RepositoryChanges, UnreadHistory
from concelier_pipeline.feeds.git.mirror import BareCopy, Tip
from concelier_pipeline.feeds.live.download_folder import FeedFolder
from concelier_pipeline.feeds.live.spec import FeedSpec
from concelier_pipeline.model.backfill import RepositoryHistory
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.queries.problems import held_feeds
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import COVERAGE_PREFIX, REPOSITORY_PREFIX, FeedCoverage, load_document


def fetch_repository(spec: FeedSpec, folder: FeedFolder) -> Tip:
    """Fetches the branch. The caller must hold the folder's lock."""
    report_progress(f"Fetching {spec.name}", 0)
    return BareCopy(folder.mirror).fetch(spec.argument, split_address(spec.base or public_address(spec.argument)))


def unread_history(store: Store, folder: FeedFolder, tip: Tip) -> UnreadHistory:
    known = load_document(store, REPOSITORY_PREFIX + folder.feed, RepositoryHistory)
    return UnreadHistory(folder.feed, BareCopy(folder.mirror), tip, known)


def changes_up_to_tip(store: Store, history: UnreadHistory, allow_removals: bool) -> RepositoryChanges | None:
    """Returns what a feed must read to reach the branch's tip, or None if that is nothing.

    It reads every file at the tip where the commits alone cannot tell what the tenant lacks: at its first fetch, after
    a rewritten branch or a take-back, and while removals are held back.
    """
    known, feed = history.known, history.feed
    if history.is_behind:
        return None
    is_held = feed in held_feeds(store) and bool(history.commits or allow_removals)
    must_start_over = load_document(store, COVERAGE_PREFIX + feed, FeedCoverage).must_start_over
    if is_held or must_start_over or not history.continues or history.tip.folder != known.folder:
        at = history.commits[-1][1] if history.commits else known.last_commit_at
        return history.changes(history.whole(history.tip.commit, at))
    changes = None
    for commit in history.each_commit(history.commits):
        if changes:
            changes.include(commit)
        else:
            changes = history.changes(commit)
    return changes
