"""Works out which messages wait for each destination. Messages are not stored, but derived from the event log."""

from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.destination import Destination
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.message import Message
from concelier_pipeline.model.watch import WatchSummary
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.match.gaps import is_feed_relevant, stale_feeds
from concelier_pipeline.queries.match.report import StaleFeed
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.notify.news import unsent_news
from concelier_pipeline.stages.notify.positions import (
    Position,
    Recipient,
    quiet_watches,
    recipients_of,
    watch_summaries,
)
from concelier_pipeline.stages.notify.wording import (
    Links,
    message_of_news,
    message_of_quiet_watches,
    message_of_stale_feeds,
)
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import WATCHES


class OutboxStep(NamedTuple):
    """Holds a message, or None if there is nothing to say, and the destination's position once it is sent."""

    message: Message | None
    position: Position


class WaitingMessage(Report):
    title: str
    body: str


class DestinationStatus(Report):
    # The destination's place in the settings and its service, such as "destination 1 (slack)".
    destination: str
    waiting: list[WaitingMessage]
    last_error: str | None
    # The names under the destination's `watches` that no watch has.
    unknown_watches: list[str]

    @property
    def troubles(self) -> list[str]:
        lines = []
        if self.waiting:
            cause = f" ({self.last_error})" if self.last_error else ""
            advice = "The sensor, the next run or `concelier notify send` sends them."
            lines.append(f"Messages waiting for {self.destination}: {len(self.waiting):,}{cause}. {advice}")
        elif self.last_error:
            lines.append(f"No message can be sent to {self.destination}: {self.last_error}")
        if self.unknown_watches:
            lines.append(
                f"Watches that {self.destination} names, and that do not exist: {', '.join(self.unknown_watches)}"
            )
        return lines


class Outbox:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._links = store, settings, Links(settings.pages_url, store.tenant)
        self.recipients = recipients_of(store, settings)

    @cached_property
    def _summaries(self) -> dict[str, WatchSummary]:
        return watch_summaries(self._store)

    @cached_property
    def _stale_feeds(self) -> list[StaleFeed]:
        """Returns the stale feeds, except any that has just been listed and whose first fetch has not failed."""
        failed = {status.name for status in feed_statuses(self._store, self._settings) if status.last_error}
        return [feed for feed in stale_feeds(self._store, self._settings) if feed.last_success or feed.name in failed]

    def _concerns(self, feed: StaleFeed, destination: Destination) -> bool:
        if destination.watches is None:
            return True
        places = (place for name in destination.watches for place in self._summaries.get(name, WatchSummary()).coverage)
        return is_feed_relevant(feed.name, {place.partition(":")[0] for place in places})

    def steps(self, recipient: Recipient) -> list[OutboxStep]:
        """Returns the steps that bring the destination up to date, in the order in which they must be taken."""
        destination, position = recipient.destination, replace(recipient.position, last_error=None)
        stale = [feed for feed in self._stale_feeds if self._concerns(feed, destination)]
        untold = [feed for feed in stale if feed.name not in position.stale_feeds]
        position = replace(position, stale_feeds=[feed.name for feed in stale])
        steps = [OutboxStep(message_of_stale_feeds(untold, self._links) if untold else None, position)]
        quiet = quiet_watches(self._summaries)
        new = {name: self._summaries[name] for name in quiet if position.quiet_watches.get(name) != quiet[name]}
        new = {name: summary for name, summary in new.items() if destination.wants_new_watch(name, summary)}
        position = replace(position, quiet_watches=quiet)
        steps.append(OutboxStep(message_of_quiet_watches(new, self._links) if new else None, position))
        released = load_state(self._store).released.get(FINDING_UPDATED, 0)
        if position.through < released:
            for news in unsent_news(self._store, destination, position.through, self._summaries):
                message = message_of_news(news, self._summaries, self._links)
                steps.append(OutboxStep(message, replace(position, through=news.through)))
        return [*steps, OutboxStep(None, replace(position, through=released))]

    def status(self, recipient: Recipient) -> DestinationStatus:
        try:
            messages = [step.message for step in self.steps(recipient) if step.message]
            error = recipient.position.last_error if messages else None
        except DamagedError as damage:
            messages, error = [], str(damage)
        named = recipient.destination.watches or ()
        rows = self._store.select(WATCHES, ("name", "removed"), OneOf("name", named))
        existing = {name for name, removed in rows if not removed}
        waiting = [WaitingMessage(message.title, message.wordings()[0]) for message in messages]
        return DestinationStatus(recipient.label, waiting, error, [name for name in named if name not in existing])


def destination_statuses(store: Store, settings: Settings) -> list[DestinationStatus]:
    outbox = Outbox(store, settings)
    return [outbox.status(recipient) for recipient in outbox.recipients]


def troubles_of(statuses: list[DestinationStatus]) -> list[str]:
    return [line for status in statuses for line in status.troubles]
