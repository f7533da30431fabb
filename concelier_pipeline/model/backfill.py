"""Names the feeds that are git repositories, and the runs that a backfill writes."""

from msgspec import Struct

REPOSITORY_KIND = "git"
_RUN_PREFIX = "backfill-"


def is_repository(feed: str) -> bool:
    return feed.startswith(f"{REPOSITORY_KIND}:")


def backfill_run_id(at: str) -> str:
    """Returns the run id under which a backfill writes the changes of this moment's day."""
    return _RUN_PREFIX + at[:10]


def is_backfilled(run_id: str) -> bool:
    return run_id.startswith(_RUN_PREFIX)


class RepositoryHistory(Struct, frozen=True):
    """Says how much of a git repository's history a tenant has read."""

    # The time of the revisions that the first commit gave. Their records may have been published long before.
    began_at: str = ""
    # The last commit that was read, and its time. The repository says nothing about later times.
    commit: str = ""
    last_commit_at: str = ""
    # The folder, or the one file, that holds the advisories. It is empty for the whole repository.
    folder: str = ""
    # The sources whose records the repository has carried.
    sources: tuple[str, ...] = ()
