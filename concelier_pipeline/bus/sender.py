"""Sends events to the configured broker, with one batch in flight at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from time import monotonic

from concelier_pipeline.bus.address import broker_address
from concelier_pipeline.bus.broker import Broker, BrokerDownError, SendResult
from concelier_pipeline.bus.signing import refuse_without_required_key
from concelier_pipeline.model.errors import MissingExtraError, UsageError
from concelier_pipeline.model.event import Event
from concelier_pipeline.settings import Settings

# Batches start small and grow while they are quick, so that even a slow link gets each batch acknowledged in time.
_FIRST_BATCH = 8
_LARGEST_BATCH = 1000
_BATCH_BYTES = 1 << 20
# In events a second. A run stops waiting for a broker that falls behind this rate by more than the timeout.
SLOWEST_RATE = 1000

Settled = list[tuple[Event, SendResult]]


def take(events: Iterator[Event], most: int, most_bytes: int) -> list[Event]:
    """Returns up to `most` of the next events, and stops after the event that brings their size to `most_bytes`."""
    taken = []
    for event in islice(events, most):
        taken.append(event)
        most_bytes -= len(event.body)
        if most_bytes <= 0:
            break
    return taken


class Sender:
    """Sends events, and connects to the broker when it is first needed.

    With `hurried`, the sender gives up on a slow broker. With `most`, it stops after that many events.
    """

    def __init__(self, settings: Settings, hurried: bool = False, most: int | None = None) -> None:
        if not settings.bus_url:
            raise UsageError("no broker is set: give CONCELIER_BUS_URL, or bus_url in concelier.toml")
        refuse_without_required_key(settings)
        self.address = broker_address(settings.bus_url)
        self._settings, self._hurried, self._most = settings, hurried, most
        self._broker: Broker | None = None
        self._batch_size = _FIRST_BATCH
        self._seconds_behind = 0.0

    def _down(self, cause: object) -> BrokerDownError:
        return BrokerDownError(f"{self.address}: {self.address.without_secret(str(cause)).rstrip('.')}")

    def _open(self) -> Broker:
        if (ca_file := self._settings.bus_ca_file) and not ca_file.is_file():
            raise BrokerDownError(f"bus_ca_file: there is no file {ca_file}")
        try:
            if self.address.kind == "nats":
                from concelier_pipeline.bus.jetstream import JetStream

                return JetStream(self.address, self._settings)
            from concelier_pipeline.bus.redis_streams import RedisStreams

            return RedisStreams(self.address, self._settings)
        except ImportError:
            raise MissingExtraError(f"The broker {self.address}", self.address.kind) from None

    def connect(self) -> Broker:
        try:
            self._broker = self._broker or self._open()
        except BrokerDownError as error:
            raise self._down(error) from None
        return self._broker

    def send(self, topic: str, events: Iterable[Event]) -> Iterator[Settled]:
        """Yields batches of the events in order, each event with the broker's answer.

        If the broker goes down, the events that were answered are yielded first, and then BrokerDownError is raised.
        """
        remaining, timeout = islice(events, self._most), self._settings.bus_timeout_seconds
        while batch := take(remaining, self._batch_size, _BATCH_BYTES):
            if self._hurried and self._seconds_behind > timeout:
                raise self._down(f"too slow to wait for, at under {SLOWEST_RATE:,} events a second")
            broker, began = self.connect(), monotonic()
            settled: Settled = []
            try:
                for pair in zip(batch, broker.send(topic, batch), strict=True):
                    settled.append(pair)
            except BrokerDownError as error:
                if settled:
                    yield settled
                raise self._down(error) from None
            seconds = monotonic() - began
            self._seconds_behind = max(0, self._seconds_behind + seconds - len(batch) / SLOWEST_RATE)
            if seconds < timeout / 4:
                self._batch_size = min(2 * self._batch_size, _LARGEST_BATCH)
            yield settled

    def close(self) -> None:
        if self._broker:
            self._broker.close()
