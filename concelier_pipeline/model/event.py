"""Defines an event, as the log stores it and a broker carries it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from concelier_pipeline.model.canonical import canonical_json, sha256_hex

EventType = Literal["sbom.observation.updated", "advisory.linkset.updated", "sbom.finding.updated"]

OBSERVATION_UPDATED: EventType = "sbom.observation.updated"
LINKSET_UPDATED: EventType = "advisory.linkset.updated"
FINDING_UPDATED: EventType = "sbom.finding.updated"
EVENT_TYPES = (OBSERVATION_UPDATED, LINKSET_UPDATED, FINDING_UPDATED)


def topic_of(event_type: str) -> str:
    return f"concelier.{event_type}"


class Event(Struct, frozen=True, gc=False):
    # The event's position in its tenant's log of that event type, counted from 1 and without gaps.
    cursor: int
    # This id is also the message id on a broker.
    event_id: str
    # The observation's id, the linkset's key, or the finding's id.
    subject: str
    source: str
    advisory_id: str
    # The envelope, as canonical JSON.
    body: bytes

    @property
    def is_backfilled(self) -> bool:
        # A quotation mark inside a JSON string is escaped, so no text of a source can pass for this key.
        return b'"backfilled":true' in self.body

    def with_cursor(self) -> bytes:
        """Returns the event and its cursor as one line of JSON, without a line break."""
        return b'{"cursor":%d,"event":%b}' % (self.cursor, self.body)


def message_id(envelope: dict[str, Any], about: str) -> str:
    """Returns the event id for an envelope that has no `event_id` yet.

    The digest covers the whole envelope. So an event that is sent again has the same id, while a later event that
    returns to earlier content has a new id.
    """
    return f"{envelope['tenant_id']}:{about}::{sha256_hex(canonical_json(envelope))}"


def has_its_own_id(event: Event) -> bool:
    """Tells whether an event's id still matches the event's content."""
    try:
        envelope = msgspec.json.decode(event.body, type=dict[str, Any])
        about = envelope.get("linkset_id", event.subject)
        return bool(envelope.pop("event_id") == event.event_id == message_id(envelope, about))
    except (ValueError, KeyError):
        return False


def with_event_id(envelope: dict[str, Any], about: str) -> tuple[str, bytes]:
    """Returns the event's id, and the event's body with that id added."""
    event_id = message_id(envelope, about)
    return event_id, canonical_json({**envelope, "event_id": event_id})
