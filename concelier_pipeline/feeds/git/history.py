"""Lists the commits that a tenant has not read yet, each with its time and the advisory files that it changed."""

import io
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from concelier_pipeline.feeds.archives import unpack
from concelier_pipeline.feeds.git.mirror import BareCopy, FileVersion, Tip
from concelier_pipeline.feeds.limits import MAX_FILE_SIZE
from concelier_pipeline.feeds.selection import Choice, choose, unwalked_folder
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.backfill import RepositoryHistory
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.times import format_time

_COMMITS_AT_ONCE = 200
_DAY_SECONDS = 86_400
_FILES_TRIED = 20


class BranchCommit(NamedTuple):
    at: str
    feed: str
    id: str
    files: list[FileVersion]
    # True if `files` are all that the commit has, and not only those that it changed.
    is_whole: bool = False


@dataclass
class RepositoryChanges:
    """Holds what a run of commits did to one repository."""

    mirror: BareCopy
    folder: str
    last: BranchCommit
    # By path, the file's versions in commit order.
    versions: dict[str, list[FileVersion]] = field(default_factory=dict)
    # True if `versions` has every file, so that a file which it lacks is gone.
    is_whole: bool = False
    # The branch was rewritten, so what it lacks may have been lost by mistake.
    is_rewritten: bool = False
    commits: int = 0

    def include(self, commit: BranchCommit) -> None:
        self.last = commit
        self.commits += 1
        self.is_whole |= commit.is_whole
        for version in commit.files:
            self.versions.setdefault(version.path, []).append(version)


class UnreadHistory:
    """Compares a fetched branch with what the tenant has read of it."""

    def __init__(self, feed: str, mirror: BareCopy, tip: Tip, known: RepositoryHistory) -> None:
        self.feed, self.mirror, self.tip, self.known = feed, mirror, tip, known
        self.continues = bool(known.commit) and mirror.descends_from(tip.commit, known.commit)
        self.is_behind = bool(known.commit) and not self.continues and mirror.descends_from(known.commit, tip.commit)
        self.is_rewritten = bool(known.commit) and not (self.continues or self.is_behind)
        commits = [] if self.is_behind else mirror.commits(tip.commit, known.commit if self.continues else "")
        times = _ordered_times([seconds for _, seconds in commits])
        # The commits whose own date differs by more than a day from the time that `_ordered_times` gives them.
        self._misdated = [
            commit
            for (commit, seconds), at in zip(commits, times, strict=True)
            if abs(datetime.fromisoformat(at).timestamp() - seconds) > _DAY_SECONDS
        ]
        # The id and the time of each unread commit.
        self.commits = [(commit, max(at, known.last_commit_at)) for (commit, _), at in zip(commits, times, strict=True)]

    @property
    def doubts_about_dates(self) -> Iterator[str]:
        if self.mirror.is_shallow:
            yield "it is a shallow clone, so its history has gaps. `git fetch --unshallow` brings all of its past"
        if self._misdated:
            yield (
                f"commits whose dates are out of order take a neighbour's time: {len(self._misdated):,}, "
                f"such as {self._misdated[0][:12]}"
            )

    @property
    def notice(self) -> str | None:
        read, tip = self.known.commit[:12], self.tip.commit[:12]
        if self.is_behind:
            return f"its branch is at {tip}, which is older than the commit {read} that was read, so nothing changes"
        if self.is_rewritten:
            cause = "it is a shallow clone, or its branch" if self.mirror.is_shallow else "its branch"
            return f"{cause} was rewritten: it is at {tip}, and no longer has the commit {read}. The past stays"
        return None

    def each_commit(self, commits: list[tuple[str, str]]) -> Iterator[BranchCommit]:
        """Yields these unread commits with their files.

        The first commit comes with all of its files, and not only the changed files, unless it continues the history
        that the tenant has read.
        """
        before = self.known.commit
        if commits and not (self.continues and self.tip.folder == self.known.folder):
            yield self.whole(*commits[0])
            before, commits = commits[0][0], commits[1:]
        for batch in batched(commits, _COMMITS_AT_ONCE):
            changed = _worth_reading(self.mirror.changes([commit for commit, _ in batch], before, self.tip.folder))
            by_commit = {commit: list(files) for commit, files in groupby(changed, attrgetter("commit"))}
            yield from (BranchCommit(at, self.feed, commit, by_commit.get(commit, [])) for commit, at in batch)
            before = batch[-1][0]

    def has_advisories(self) -> bool:
        """Tells whether any file at the tip holds a record. It is quick for a database, whose first files do."""
        files = self.whole(self.tip.commit, "").files
        for batch in batched((file for file in files if file.is_plain and file.size <= MAX_FILE_SIZE), _FILES_TRIED):
            for file, data in zip(batch, self.mirror.contents([file.blob for file in batch]), strict=True):
                opened = unpack(file.path, io.BytesIO(data), file.size, choose(file.path))
                if any((reading := read_file(part, None)).records or reading.rejections for part in opened):
                    return True
        return False

    def whole(self, commit: str, at: str) -> BranchCommit:
        return BranchCommit(
            at, self.feed, commit, _worth_reading(self.mirror.files(commit, self.tip.folder)), is_whole=True
        )

    def changes(self, first: BranchCommit) -> RepositoryChanges:
        changes = RepositoryChanges(self.mirror, self.tip.folder, first)
        changes.is_rewritten = self.is_rewritten and first.is_whole
        changes.include(first)
        return changes


def _worth_reading(versions: Iterable[FileVersion]) -> list[FileVersion]:
    return [file for file in versions if choose(file.path) is not Choice.SKIP and not unwalked_folder(file.path)]


def _ordered_times(seconds: list[int]) -> list[str]:
    """Gives each commit a time that is not before its parent's and not in the future.

    A commit that is dated before its parent takes the parent's time, so that no change is shown before it was made. A
    commit that is dated in the future takes the next commit's time.
    """
    times = [*seconds, present := int(time.time())]
    for number in reversed(range(len(seconds))):
        if times[number] > present:
            times[number] = times[number + 1]
    times.pop()
    latest, ordered = 0, []
    for moment in times:
        latest = max(latest, moment)
        ordered.append(format_time(datetime.fromtimestamp(latest, UTC)))
    return ordered
