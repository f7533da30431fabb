"""Interleaves the commits of several repositories, and groups them into the moments that a backfill publishes."""

import heapq
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from concelier_pipeline.feeds.git.history import BranchCommit, RepositoryChanges, UnreadHistory
from concelier_pipeline.model.times import format_time


class Day(NamedTuple):
    """Holds the changes that are published together, by feed."""

    # The time of its last commit, so that no reader sees a change before it was made.
    at: str
    changes: dict[str, RepositoryChanges]


def commits_in_order(histories: list[UnreadHistory], until: str | None, published_at: str) -> Iterator[BranchCommit]:
    """Yields the unread commits up to the end of a day, in the order of their times."""
    due = (_due(history, until, published_at) for history in histories)
    return heapq.merge(*map(UnreadHistory.each_commit, histories, due), key=attrgetter("at"))


def first_unread(history: UnreadHistory, published_at: str) -> BranchCommit | None:
    """Returns the first unread commit that would give a backfill something to publish."""
    commits = history.each_commit(_due(history, None, published_at))
    return next((commit for commit in commits if commit.files or (commit.is_whole and history.known.began_at)), None)


def _due(history: UnreadHistory, until: str | None, published_at: str) -> list[tuple[str, str]]:
    commits = history.commits
    if history.is_rewritten:
        # The days that are published stay as they are. The new branch takes over from its first later commit.
        commits = [entry for entry in commits if entry[1] > published_at] or [(history.tip.commit, published_at)]
    return [(commit, at) for commit, at in commits if not until or at[:10] <= until]


def days_of(commits: Iterator[BranchCommit], histories: list[UnreadHistory], published_at: str) -> Iterator[Day]:
    """Groups commits by their day in UTC.

    A repository's first commit with advisories ends a group early, so that its records can be told from later ones. A
    day on which no advisory file changed is not published, and its commits go with the next day's.
    """
    by_feed = {history.feed: history for history in histories}
    begun = {history.feed for history in histories if history.known.began_at}
    changes: dict[str, RepositoryChanges] = {}
    changed_at = ""
    for commit in commits:
        if changed_at and commit.at[:10] > changed_at[:10]:
            yield Day(published_at := _after(published_at, changed_at), changes)
            changes, changed_at = {}, ""
        if commit.feed in changes:
            changes[commit.feed].include(commit)
        elif commit.files or commit.feed in begun:
            changes[commit.feed] = by_feed[commit.feed].changes(commit)
        if commit.files or (commit.is_whole and commit.feed in begun):
            changed_at = commit.at
        if commit.files and commit.feed not in begun:
            begun.add(commit.feed)
            yield Day(published_at := _after(published_at, changed_at), changes)
            changes, changed_at = {}, ""
    if changed_at:
        yield Day(_after(published_at, changed_at), changes)


def _after(published_at: str, at: str) -> str:
    """Returns `at`, or the millisecond after the last publication if `at` is not later than that."""
    return at if at > published_at else format_time(datetime.fromisoformat(published_at) + timedelta(milliseconds=1))
