"""Chooses the feeds that a run fetches. A run's config is stored and shown, so it holds names and never an address."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from concelier_pipeline.feeds.live.spec import FeedSpec, listed_feeds, parse_feeds
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import SETTINGS_FILE, Settings

# This suffix follows the name of a feed whose address was given on the command line.
_WITHHELD = "=***"
_given: ContextVar[Mapping[str, FeedSpec] | None] = ContextVar("given feeds", default=None)


@contextmanager
def withholding_addresses(specs: Mapping[str, FeedSpec]) -> Iterator[list[str]]:
    """Yields the feed names for a run's config, and keeps the addresses in memory. Execute the run inside the block."""
    token = _given.set({name + _WITHHELD: spec for name, spec in specs.items() if spec.base})
    try:
        yield [name + _WITHHELD if spec.base else name for name, spec in specs.items()]
    finally:
        _given.reset(token)


def chosen_feeds(settings: Settings, tenant: str, names: Iterable[str]) -> list[FeedSpec]:
    """Returns the named feeds, or all feeds that the tenant's settings list if no name is given.

    A bare name takes its address from the tenant's list, if the list has that feed.
    """
    listed, given, chosen = listed_feeds(settings, tenant), _given.get() or {}, []
    for name in names:
        if name in given:
            chosen.append(given[name])
        elif "=" in name:
            raise UsageError(
                f"a run's config holds no feed's address. List it in {SETTINGS_FILE}, or use --feed again."
            )
        else:
            chosen += [listed.get(spec.name, spec) for spec in parse_feeds([name], settings.home).values()]
    return chosen or list(listed.values())
