"""All that a broker has to offer."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import Event


class BrokerDownError(ConcelierError):
    """No event can be sent for now. A full, read-only or forbidding broker is down too: no one event is at fault."""


class SendResult(NamedTuple):
    result: Literal["sent", "duplicate", "refused"]
    cause: str | None = None


SENT = SendResult("sent")
DUPLICATE = SendResult("duplicate")


def too_large(size: int, limit: int) -> SendResult:
    return SendResult("refused", f"it has {size:,} bytes, and the broker takes {limit:,}")


class Broker(Protocol):
    def send(self, topic: str, events: Sequence[Event]) -> Iterator[SendResult]:
        """One outcome an event, in order and only on the broker's word. Raises BrokerDownError where they end early."""

    def close(self) -> None: ...
