"""Defines the protocol that every broker implements."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import Event


class BrokerDownError(ConcelierError):
    """No event can be sent for now.

    A broker that is full, is read-only or denies permission counts as down too, because no single event is at fault.
    """


class SendResult(NamedTuple):
    result: Literal["sent", "duplicate", "refused"]
    cause: str | None = None


SENT = SendResult("sent")
DUPLICATE = SendResult("duplicate")


def too_large(size: int, limit: int) -> SendResult:
    return SendResult("refused", f"it has {size:,} bytes, and the broker takes {limit:,}")


class Broker(Protocol):
    def send(self, topic: str, events: Sequence[Event]) -> Iterator[SendResult]:
        """Yields one result for each event, in order. An event counts as sent only once the broker has confirmed it.

        Raises BrokerDownError at the first event that has no result.
        """

    def close(self) -> None: ...
