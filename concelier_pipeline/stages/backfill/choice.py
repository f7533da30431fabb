"""Chooses the repositories of a backfill, and keeps their addresses in the tenant's settings.

An address may hold a credential, so it lives in the settings file and never in the store. A repository is listed under
`backfill` while its history is being read, and moves to `feeds` once the backfill has reached the present.
"""

from collections.abc import Collection, Iterable
from pathlib import Path

from concelier_pipeline.feeds.git.databases import public_address
from concelier_pipeline.feeds.live.spec import FeedSpec, listed_feeds, parse_feeds
from concelier_pipeline.model.backfill import REPOSITORY_KIND
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.progress import notify
from concelier_pipeline.settings import SETTINGS_FILE, Settings, editing_tenant_settings


def parse_repositories(texts: Iterable[str], relative_to: Path) -> dict[str, FeedSpec]:
    """Reads `NAME` or `NAME=REPO`, and returns each repository by the name of its feed."""
    feeds = [f"{REPOSITORY_KIND}:{text.strip().removeprefix(f'{REPOSITORY_KIND}:')}" for text in texts]
    if not all(is_slug(feed.partition("=")[0].partition(":")[2]) for feed in feeds):
        raise UsageError("give each repository as NAME=REPO, with a name of lower-case letters, digits and hyphens")
    return parse_feeds(feeds, relative_to)


def chosen_repositories(
    settings: Settings, tenant: str, given: dict[str, FeedSpec], begun: Collection[str]
) -> list[FeedSpec]:
    """Adds the repositories that the tenant lists or has begun, since one that is left out could never catch up."""
    waiting = parse_repositories(settings.of_tenant(tenant).backfill, settings.home)
    places = (given, waiting, listed_feeds(settings, tenant))
    chosen = []
    for feed in sorted({*given, *waiting, *begun}):
        spec = next((place[feed] for place in places if feed in place and place[feed].base), FeedSpec(feed))
        if not any(feed in place for place in places):
            raise UsageError(f"the tenant has begun {feed}, so say where that repository is: {spec.argument}=REPO")
        if not spec.base:
            public_address(spec.argument)
        chosen.append(spec)
    if not chosen:
        raise UsageError("name the repositories to read, as in `concelier backfill pypa ghsa=PATH`")
    return chosen


def remember_repositories(settings: Settings, tenant: str, specs: list[FeedSpec], as_feeds: bool) -> None:
    """Lists the repositories under `feeds` or `backfill`. One that is a feed already stays a feed."""
    listed, names = settings.of_tenant(tenant), {spec.name for spec in specs}
    following = names if as_feeds else names & listed_feeds(settings, tenant).keys()
    entries = {spec.name: f"{spec.name}={spec.base}" if spec.base else spec.name for spec in specs}
    feeds = [entry for entry in listed.feeds if entry.partition("=")[0].strip() not in following]
    feeds += [entries[name] for name in sorted(following)]
    waiting = [entries[name].partition(":")[2] for name in sorted(names - following)]
    home = settings.home
    if parse_feeds(feeds, home) == listed_feeds(settings, tenant) and parse_repositories(
        waiting, home
    ) == parse_repositories(listed.backfill, home):
        return
    try:
        with editing_tenant_settings(settings, tenant) as table:
            for key, values in (("feeds", feeds), ("backfill", waiting)):
                table.update({key: values}) if values else table.pop(key, None)
    except (OSError, UsageError) as error:
        key = "feeds" if as_feeds else "backfill"
        notify(f"{SETTINGS_FILE} was not changed ({error}). List the repositories there under `{key}`.")
