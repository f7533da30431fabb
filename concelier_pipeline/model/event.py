"""An event as the log keeps it and a broker carries it."""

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
    # Its place in its tenant's log of that type, from 1 and without gaps.
    cursor: int
    # Also the message id on a broker.
    event_id: str
    # The observation's id, the linkset's key, or the finding's id.
    subject: str
    source: str
    advisory_id: str
    # The envelope, as canonical JSON.
    body: bytes

    def with_cursor(self) -> bytes:
        """As one line of JSON, without its end."""
        return b'{"cursor":%d,"event":%b}' % (self.cursor, self.body)


def message_id(envelope: dict[str, Any], about: str) -> str:
    """The digest covers all but `event_id`, so a replay repeats the id and a return to earlier content does not."""
    return f"{envelope['tenant_id']}:{about}::{sha256_hex(canonical_json(envelope))}"


def has_its_own_id(event: Event) -> bool:
    """Tells whether an event's id is still that of its content."""
    try:
        envelope = msgspec.json.decode(event.body, type=dict[str, Any])
        about = envelope.get("linkset_id", event.subject)
        return bool(envelope.pop("event_id") == event.event_id == message_id(envelope, about))
    except (ValueError, KeyError):
        return False


def sealed(envelope: dict[str, Any], about: str) -> tuple[str, bytes]:
    """The event's id, and its body with that id in it."""
    event_id = message_id(envelope, about)
    return event_id, canonical_json({**envelope, "event_id": event_id})
