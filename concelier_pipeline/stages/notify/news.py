"""Decides which finding events are reported to a destination, and gathers them into one piece of news for each run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from concelier_pipeline.model.destination import Destination
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.watch import STALE_SHORTFALL, WatchedFinding, WatchSummary
from concelier_pipeline.model.worsening import band_rose, verdict_rose
from concelier_pipeline.stages.emit.deliver import released_span
from concelier_pipeline.store.protocol import Store

# If more runs than this have news for a destination, as after a long outage, it gets one message for them all.
MOST_MESSAGES = 5


class _Trace(Struct, frozen=True, gc=False):
    sequence: int
    run_id: str


class _FindingEvent(Struct, frozen=True, gc=False):
    watch: str
    finding_id: str
    change: str
    why: str
    finding: WatchedFinding
    previous: WatchedFinding | None
    occurred_at: str
    trace: _Trace


_decode_event = msgspec.json.Decoder(_FindingEvent).decode

Kind = Literal["new", "reopened", "worse", "of a new watch", "coverage lost", "no longer checked"]
_REOPENED_BECAUSE = {
    "vex": "its VEX statement no longer applies",
    "decision": "a decision changed",
    "correction": "a correction no longer clears it",
    "expiry": "a judgment expired",
}


class Item(NamedTuple):
    kind: Kind
    watch: str
    finding: WatchedFinding
    # Why the finding reopened, or in what way it is worse.
    cause: str = ""


@dataclass
class News:
    # The time of the first event, and the cursor of the last.
    since: str
    through: int = 0
    runs: int = 1
    # The items by finding id. A finding that changed several times is here once, as it was last.
    items: dict[str, Item] = field(default_factory=dict)
    # The number of findings that were news, and that closed again before anyone was told.
    closed_again: int = 0

    def of_kind(self, *kinds: Kind) -> list[Item]:
        return [item for item in self.items.values() if item.kind in kinds]

    def add(self, event: _FindingEvent, item: Item | None) -> None:
        self.through = event.trace.sequence
        earlier = self.items.get(event.finding_id)
        if item:
            # A finding that opened and then became worse is still new to the reader.
            is_still_new = earlier and earlier.kind == "new" and item.kind == "worse"
            self.items[event.finding_id] = Item("new", item.watch, item.finding) if is_still_new else item
        elif earlier and event.change == "closed":
            self.closed_again += bool(self.items.pop(event.finding_id).finding.advisory_id)
        elif earlier:
            self.items[event.finding_id] = earlier._replace(finding=event.finding)


def unsent_news(store: Store, destination: Destination, after: int, summaries: dict[str, WatchSummary]) -> list[News]:
    """Returns the news in the released events past the cursor `after`, oldest first."""

    def items() -> Iterator[tuple[_FindingEvent, Item | None]]:
        for stored in released_span(store, FINDING_UPDATED, after):
            if destination.follows(stored.source):
                event = _decode_event(stored.body)
                summary = summaries.get(event.watch, WatchSummary())
                yield event, _item_of(event, destination, is_new_watch=summary.first_run == event.trace.run_id)

    def is_worth_a_message(item: Item) -> bool:
        if item.kind != "of a new watch":
            return True
        return destination.wants(item.finding) or destination.wants_new_watch(item.watch, summaries[item.watch])

    by_run, of_all_runs = list[News](), News("", runs=0)
    for _, events in groupby(items(), key=lambda pair: pair[0].trace.run_id):
        news = News("")
        for event, item in events:
            news.since = news.since or event.occurred_at
            news.add(event, item)
            of_all_runs.add(event, item)
        if any(map(is_worth_a_message, news.items.values())):
            of_all_runs.since, of_all_runs.runs = of_all_runs.since or news.since, of_all_runs.runs + 1
            by_run += [news] if of_all_runs.runs <= MOST_MESSAGES else []
    return by_run if of_all_runs.runs <= MOST_MESSAGES else [of_all_runs]


def _item_of(event: _FindingEvent, destination: Destination, is_new_watch: bool) -> Item | None:
    watch, finding = event.watch, event.finding
    if not finding.advisory_id:
        # A stale feed has a message of its own, which does not depend on a run.
        is_lost = event.change != "closed" and finding.reason != STALE_SHORTFALL
        return Item("coverage lost", watch, finding) if is_lost else None
    if event.change == "opened" and is_new_watch:
        # A new watch's summary counts the findings of every band.
        return Item("of a new watch", watch, finding)
    if not destination.wants(finding):
        return None
    if event.change == "closed":
        return Item("no longer checked", watch, finding) if event.why == "coverage" else None
    if event.change == "opened":
        cause = finding.reopened_because or _REOPENED_BECAUSE.get(event.why)
        return Item("reopened", watch, finding, cause) if cause else Item("new", watch, finding)
    cause = _how_worse(event.previous or finding, finding, destination)
    return Item("worse", watch, finding, cause) if cause else None


def _how_worse(before: WatchedFinding, after: WatchedFinding, destination: Destination) -> str:
    """Says in what ways a finding has become worse, or returns an empty text.

    A first rating counts if it is high or critical. A lost rating counts if only that lets it pass `min_band`.
    """
    is_graver = band_rose(before.band, after.band, unrated_as="medium")
    ways = {
        "now known exploited": after.known_exploited and not before.known_exploited,
        f"was {before.band or 'unrated'}": is_graver or (not after.band and not destination.wants(before)),
        f"the verdict was {before.verdict}": verdict_rose(before.verdict, after.verdict),
    }
    return ", ".join(way for way, holds in ways.items() if holds)
