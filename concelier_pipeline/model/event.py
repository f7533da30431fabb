"""An event as the log keeps it and a broker carries it."""

from typing import Literal

from msgspec import Struct

EventType = Literal["sbom.observation.updated", "advisory.linkset.updated"]

OBSERVATION_UPDATED: EventType = "sbom.observation.updated"
LINKSET_UPDATED: EventType = "advisory.linkset.updated"
EVENT_TYPES = (OBSERVATION_UPDATED, LINKSET_UPDATED)


def topic_of(event_type: str) -> str:
    return f"concelier.{event_type}"


class Event(Struct, frozen=True, gc=False):
    # Its place in its tenant's log of that type, from 1 and without gaps.
    cursor: int
    # The message id, `<tenant>:<subject>::<digest>`.
    event_id: str
    # The observation's id, or the linkset's.
    subject: str
    source: str
    advisory_id: str
    # The envelope, as canonical JSON.
    body: bytes
