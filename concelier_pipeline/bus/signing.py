"""Signs and verifies events with DSSE.

A signature covers the event's facts: its envelope without `event_id` and `trace.dsse`, as canonical JSON.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import message_id
from concelier_pipeline.settings import Settings

if TYPE_CHECKING:
    from securesystemslib.signer import Key  # type: ignore[attr-defined]

PAYLOAD_TYPE = "application/vnd.concelier.observation-event+json"
DIGEST_ALGORITHM = "sha256"

# A function that takes an event's facts, and returns their DSSE envelope.
Sign = Callable[[dict[str, Any]], bytes]


class SigningError(ConcelierError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}. No event is recorded or sent unsigned, and nothing is lost: set signing_key "
            "(CONCELIER_SIGNING_KEY) to the file that `concelier keys generate` makes, and run again."
        )


class NotVerifiedError(ConcelierError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the event does not verify: {cause}")


def signer_of(settings: Settings) -> Sign | None:
    """Returns the function that signs events, or None if signing is off.

    Raises SigningError for a key that is set but unusable, even if signing is not required.
    """
    if not settings.signing_key:
        if settings.signing_required:
            raise SigningError("signing_required is on, but no key is set")
        return None
    from securesystemslib.dsse import Envelope

    from concelier_pipeline.bus.keys import load_signer

    try:
        signer = load_signer(settings.signing_key)
    except ConcelierError as error:
        raise SigningError(f"signing_key {error}") from None

    def sign(facts: dict[str, Any]) -> bytes:
        envelope = Envelope(canonical_json(facts), PAYLOAD_TYPE, {})
        envelope.sign(signer)
        return canonical_json(envelope.to_dict())

    return sign


def refuse_without_required_key(settings: Settings) -> None:
    if settings.signing_required:
        signer_of(settings)


class _Dsse(msgspec.Struct):
    alg: str
    id: str


class _TraceSignature(msgspec.Struct):
    dsse: _Dsse | None = None


class _Signed(msgspec.Struct):
    event_id: str
    tenant_id: str
    trace: _TraceSignature


def signature_digest(event: Any) -> str:
    """Returns the digest by which the event names its DSSE envelope."""
    try:
        dsse = msgspec.convert(event, _Signed).trace.dsse
    except msgspec.ValidationError as error:
        raise NotVerifiedError(f"it is no event ({error})") from None
    if not dsse:
        raise NotVerifiedError("it is not signed")
    if dsse.alg != DIGEST_ALGORITHM:
        raise NotVerifiedError(f"its trace.dsse.alg is not {DIGEST_ALGORITHM}")
    return dsse.id


def verify_event(event: Any, dsse: Any, public_key: "Key") -> None:
    """Raises NotVerifiedError unless the key's holder signed exactly this event. `event` and `dsse` are parsed JSON."""
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import Error

    if signature_digest(event) != sha256_hex(canonical_json(dsse)):
        raise NotVerifiedError("the DSSE envelope is not the one that it names")
    try:
        envelope = Envelope.from_dict(msgspec.json.decode(canonical_json(dsse)))
        envelope.verify([public_key], threshold=1)
    except (Error, LookupError, TypeError, ValueError, AttributeError):
        raise NotVerifiedError("the DSSE envelope has no valid signature by this key") from None
    rest = {name: value for name, value in event.items() if name != "event_id"}
    facts = rest | {"trace": {name: value for name, value in event["trace"].items() if name != "dsse"}}
    if (envelope.payload_type, envelope.payload) != (PAYLOAD_TYPE, canonical_json(facts)):
        raise NotVerifiedError("it differs from what was signed")
    rest["trace"] = facts["trace"] | {"dsse": {"alg": DIGEST_ALGORITHM, "id": signature_digest(event)}}
    if event != rest | {"event_id": message_id(rest, event["observation_ids"][0])}:
        raise NotVerifiedError("its event_id or trace.dsse is not that of its content")
