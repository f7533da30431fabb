"""Tells which days each source's history covers. A source says nothing of the time before or after."""

from collections.abc import Iterable
from typing import NamedTuple

from concelier_pipeline.queries.history.first_seen import FirstSeen
from concelier_pipeline.queries.repositories import repositories
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import time_of


class HistorySpan(NamedTuple):
    since: str
    # The time of the last commit. None if the history runs to the time that was asked about.
    until: str | None

    def reaches(self, at: str) -> bool:
        """Tells whether the history had not ended before the day of `at`.

        Days are compared, because a day's commits are all published at the time of the last one in any repository.
        """
        return self.until is None or at[:10] <= self.until[:10]

    def covers(self, at: str) -> bool:
        return self.since <= at and self.reaches(at)

    def overlap(self, other: "HistorySpan") -> "HistorySpan":
        return HistorySpan(max(self.since, other.since), min(filter(None, (self.until, other.until)), default=None))


def whole_span(spans: Iterable[HistorySpan]) -> HistorySpan:
    """Returns the span from the earliest start to the latest end."""
    starts, ends = zip(*spans, strict=True)
    return HistorySpan(min(starts), None if None in ends else max(ends))


def history_ends(catalog: Catalog) -> dict[str, str]:
    """Returns, by feed, the time of each repository's last commit, unless that came after the catalog's time."""
    now = time_of(catalog)
    last_commits = {feed: history.last_commit_at for feed, history in repositories(catalog.store).items()}
    return {feed: at for feed, at in last_commits.items() if at and at <= now}


def history_spans(catalog: Catalog, first_seen: FirstSeen) -> dict[tuple[str, str], HistorySpan]:
    """Returns the span of each history that had begun at the catalog's time, by feed and source."""
    ends = history_ends(catalog)
    return {(feed, source): HistorySpan(at, ends.get(feed)) for (feed, source), at in first_seen.beginnings().items()}
