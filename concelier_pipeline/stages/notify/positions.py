"""Records which messages each destination has been sent.

The store knows a destination by a fingerprint, never by its URL.
"""

import hashlib
from collections import Counter
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.destination import Destination
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.watch import WatchSummary
from concelier_pipeline.queries.watches.findings import decode_summary
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import load_document, load_state
from concelier_pipeline.store.tables import DOCUMENTS, MATCHED_WATCHES, DocumentRow

POSITIONS_KEY = "messages"


class Position(Struct):
    fingerprint: str
    service: str
    # The cursor of the last finding event that was sent, or that was of no interest to the destination.
    through: int
    # The feeds that the destination was told are stale, and that have not recovered since.
    stale_feeds: list[str] = []
    # The watches that began without findings and need no further message, each with the run that first matched it.
    quiet_watches: dict[str, str] = {}
    # The reason why the last attempt failed. It is None once a later attempt has succeeded.
    last_error: str | None = None


class Positions(Struct):
    destinations: list[Position] = []


class Recipient(NamedTuple):
    label: str
    destination: Destination
    position: Position


def label_of(number: int, destination: Destination) -> str:
    return f"destination {number} ({destination.service})"


@cache
def _fingerprint(tenant: str, url: str) -> str:
    # The URL may hold a password that a person chose, so it is hashed as passwords are.
    return hashlib.scrypt(url.encode(), salt=f"concelier notify {tenant}".encode(), n=2**14, r=8, p=1, dklen=8).hex()


def _fingerprints(tenant: str, destinations: list[Destination]) -> list[str]:
    """Returns a fingerprint for each destination. They differ even if one URL is listed twice, with two filters."""
    seen, fingerprints = Counter[str](), []
    for destination in destinations:
        seen[destination.url] += 1
        name = destination.url if destination.is_variable else _fingerprint(tenant, destination.url)
        fingerprints.append(f"{name}/{seen[destination.url]}")
    return fingerprints


def watch_summaries(store: Store) -> dict[str, WatchSummary]:
    return {name: decode_summary(summary) for name, summary in store.select(MATCHED_WATCHES, ("name", "summary"))}


def quiet_watches(summaries: dict[str, WatchSummary]) -> dict[str, str]:
    """Returns the watches that began without findings, each with the run that first matched it."""
    return {name: summary.first_run for name, summary in sorted(summaries.items()) if summary.began_without_findings}


def recipients_of(store: Store, settings: Settings, run_id: str | None = None) -> list[Recipient]:
    """Returns the tenant's destinations, each with its position. It stores nothing.

    A destination that the store does not know starts after the events that are released by now, and hears of no
    watch that began before the run `run_id`. But if another destination has left the settings at the same time, the URL
    was probably edited, as when its secret is rotated. The new destination then continues where that one stopped.
    """
    destinations = settings.of_tenant(store.tenant).destinations
    fingerprints = _fingerprints(store.tenant, destinations)
    stored = load_document(store, POSITIONS_KEY, Positions).destinations
    known = {position.fingerprint: position for position in stored}
    gone = [position for position in stored if position.fingerprint not in fingerprints]
    released = load_state(store).released.get(FINDING_UPDATED, 0)
    new = [
        Position(fingerprint, d.service, released) for fingerprint, d in zip(fingerprints, destinations, strict=True)
    ]
    added = [position for position in new if position.fingerprint not in known]
    for position in added:
        if earlier := _predecessor(position, added, gone):
            position.through, position.stale_feeds = earlier.through, earlier.stale_feeds
            position.quiet_watches = earlier.quiet_watches
        else:
            quiet = quiet_watches(watch_summaries(store))
            position.quiet_watches = {name: first_run for name, first_run in quiet.items() if first_run != run_id}
    return [
        Recipient(label_of(number, destination), destination, known.get(position.fingerprint, position))
        for number, (destination, position) in enumerate(zip(destinations, new, strict=True), 1)
    ]


def _predecessor(position: Position, added: list[Position], gone: list[Position]) -> Position | None:
    """Returns the destination that this one replaces.

    If a service has lost as many URLs as it has gained, they are paired in the order of the settings. Otherwise the
    removed destination with the lowest cursor is chosen, because a repeated message does less harm than a lost one.
    """
    gained, lost = ([other for other in some if other.service == position.service] for some in (added, gone))
    if len(gained) == len(lost):
        return lost[gained.index(position)]
    return min(lost or gone, key=lambda other: other.through, default=None)


def save_positions(store: Store, recipients: list[Recipient]) -> None:
    """Stores the positions, and forgets any destination that has left the settings. The caller must hold the lease."""
    positions = Positions([recipient.position for recipient in recipients])
    if positions == load_document(store, POSITIONS_KEY, Positions):
        return
    if recipients:
        store.put(DOCUMENTS, [DocumentRow(POSITIONS_KEY, canonical_json(positions))])
    else:
        store.delete(DOCUMENTS, OneOf("key", [POSITIONS_KEY]))
