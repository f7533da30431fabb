"""Tells the status of each of a tenant's feeds and named snapshots."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct, field

from concelier_pipeline.feeds.live.cursor import Cursor
from concelier_pipeline.feeds.live.spec import listed_feeds
from concelier_pipeline.model.times import format_time
from concelier_pipeline.queries.problems import held_feeds, open_problems
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import FEED_PREFIX, FeedState, load_documents

FETCH_PREFIX = "fetch/"
_MOST_NAMED = 10


class FetchState(Struct):
    cursor: Cursor = Cursor()
    # Counts the downloads that have been stored.
    downloads: int = 0
    last_attempt: str | None = None
    last_success: str | None = None
    last_error: str | None = None


class FeedStatus(Struct, frozen=True, rename="camel"):
    name: str
    # Whether the feed is listed in the tenant's settings, and so is fetched on the schedule.
    listed: bool
    # When a fetch was last tried. It is None for a snapshot that was given as paths.
    last_attempt: str | None
    last_success: str | None
    # Why the last attempt failed, if it did.
    last_error: str | None
    # Why the last snapshot removed nothing.
    held: str | None
    stale: bool
    # By run id, how many removals past the 10% limit an operator allowed.
    allowed_removals: dict[str, int]
    # By file name, why each bad file was not read. Bad files are requested again at each fetch, and fail nothing.
    bad_files: dict[str, str] = field(name="setAside")

    @property
    def problems(self) -> list[str]:
        causes = {"failed": self.last_error, "held": self.held, "stale": self.staleness}
        return [f"{word}: {cause}" for word, cause in causes.items() if cause]

    @property
    def staleness(self) -> str | None:
        if not self.stale:
            return None
        return f"it last succeeded at {self.last_success[:19]}Z" if self.last_success else "it has never succeeded"


def named_faults(bad_files: dict[str, str]) -> list[str]:
    lines = [f"{name}: {bad_files[name]}" for name in sorted(bad_files)[:_MOST_NAMED]]
    more = len(bad_files) - len(lines)
    return [*lines, f"and {more:,} more, which `concelier status --json` lists"] if more else lines


def feed_statuses(store: Store, settings: Settings) -> list[FeedStatus]:
    """Returns the status of each feed, ordered by name. Snapshots that were given as paths never go stale."""
    listed = listed_feeds(settings, store.tenant)
    fetches = load_documents(store, FETCH_PREFIX, FetchState)
    snapshots = load_documents(store, FEED_PREFIX, FeedState)
    held, unfetched = held_feeds(store), open_problems(store, "unfetched")
    too_old = format_time(datetime.now(UTC) - timedelta(hours=min(settings.feed_max_age_hours, 1e6)))
    statuses = []
    for name in sorted({*listed, *fetches, *snapshots}):
        fetched, snapshot = fetches.get(name, FetchState()), snapshots.get(name, FeedState())
        # A mistyped name, or a feed taken off the list, must not be a failure for ever.
        in_use = name in listed or (fetched.last_attempt or "") >= too_old
        if in_use or fetched.last_success or name in snapshots:
            stale = (name in listed or bool(fetched.last_attempt)) and (fetched.last_success or "") < too_old
            error = fetched.last_error if in_use else None
            attempt, success = fetched.last_attempt, fetched.last_success
            statuses.append(
                FeedStatus(
                    name,
                    name in listed,
                    attempt,
                    success,
                    error,
                    held.get(name),
                    stale,
                    snapshot.allowed_removals,
                    {file.name: file.cause for file in unfetched if file.feed == name},
                )
            )
    return statuses
