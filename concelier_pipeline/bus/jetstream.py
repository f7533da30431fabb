"""Sends events to NATS JetStream. Each topic has a stream, which drops a message with a repeated `Nats-Msg-Id`."""

import asyncio
import ssl
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import msgspec
import nats.errors
import nats.js.errors
from msgspec import Struct
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import StorageType

from concelier_pipeline.bus.address import BrokerAddress
from concelier_pipeline.bus.broker import DUPLICATE, SENT, BrokerDownError, SendResult, too_large
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import EVENT_TYPES, Event, topic_of
from concelier_pipeline.settings import Settings

Result = TypeVar("Result")

_HEADER_BYTES = len("NATS/1.0\r\nNats-Msg-Id: \r\n\r\n")
# JetStream's error codes for a message, or a header, that is larger than the stream allows.
_FAULTS_OF_ONE_EVENT = (10054, 10097)


def _stream_name(topic: str) -> str:
    """Returns the name of the topic's stream.

    A stream's name cannot hold a dot, so a custom topic gets a hash in its name, to tell `a.b` from `a_b`.
    """
    name = topic.upper().replace(".", "_")
    return name if topic in map(topic_of, EVENT_TYPES) else f"{name}_{sha256_hex(topic.encode())[:8]}"


class _Fault(Struct):
    err_code: int = 0
    description: str = ""


class _Ack(Struct, gc=False):
    seq: int = 0
    duplicate: bool = False
    error: _Fault | None = None


_decode_ack = msgspec.json.Decoder(_Ack).decode


def _outcome(reply: bytes) -> SendResult | None:
    """Reads JetStream's acknowledgement. Returns None for any other reply: any subscriber to the topic can answer."""
    if not reply:
        raise BrokerDownError("no stream takes the topic")
    try:
        ack = _decode_ack(reply)
    except msgspec.DecodeError:
        return None
    if not ack.error:
        return None if not ack.seq else DUPLICATE if ack.duplicate else SENT
    if ack.error.err_code in _FAULTS_OF_ONE_EVENT:
        return SendResult("refused", ack.error.description)
    raise BrokerDownError(ack.error.description)


class JetStream:
    def __init__(self, address: BrokerAddress, settings: Settings) -> None:
        self._address, self._settings = address, settings
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        # The client runs in a thread of its own, because Ctrl-C is raised in the main thread. Inside the client's
        # tasks, the interrupt would break them and print tracebacks.
        self._thread = ThreadPoolExecutor(1, "nats")
        self._client = Client()
        self._inbox = self._client.new_inbox()
        self._numbers = count()
        self._id_suffixes: dict[str, str] = {}
        # The result of each event in the batch in flight, by reply subject. None means that no answer has come yet.
        self._outcomes: dict[str, SendResult | None] = {}
        self._unanswered = 0
        self._answered = asyncio.Event()
        self._fault: Exception | None = None
        try:
            self._run(self._connect())
        except BaseException:
            self.close()
            raise

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        seconds = self._settings.bus_timeout_seconds
        try:
            return self._thread.submit(self._runner.run, asyncio.wait_for(work, seconds)).result()
        except (nats.errors.Error, OSError) as error:
            # The client passes the real cause to a callback, and raises a vaguer error.
            cause = self._fault or error
            silent = isinstance(cause, TimeoutError)
            raise BrokerDownError(f"no answer within {seconds:g} s" if silent else str(cause)) from None

    async def _connect(self) -> None:
        address, ca_file = self._address, self._settings.bus_ca_file
        login = {"user": address.user, "password": address.password} if address.password else {"token": address.user}
        options: dict[str, Any] = {name: value for name, value in login.items() if value}
        if address.tls or ca_file:
            options["tls"] = ssl.create_default_context(cafile=ca_file)
        await self._client.connect(
            f"{'tls' if 'tls' in options else 'nats'}://{address.host}:{address.port}",
            name="concelier",
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=self._settings.bus_timeout_seconds,  # type: ignore[arg-type]
            error_cb=self._fail,
            closed_cb=self._on_close,
            **options,
        )
        self._fault = None
        self._answered.clear()
        await self._client.subscribe(f"{self._inbox}.*", cb=self._on_reply)

    async def _fail(self, error: Exception) -> None:
        self._fault = self._fault or error
        self._answered.set()

    async def _on_close(self) -> None:
        await self._fail(self._client.last_error or nats.errors.ConnectionClosedError())

    async def _on_reply(self, reply: Msg) -> None:
        try:
            outcome = _outcome(reply.data)
        except BrokerDownError as error:
            await self._fail(error)
            return
        if outcome and self._outcomes.get(reply.subject, SENT) is None:
            self._outcomes[reply.subject] = outcome
            self._unanswered -= 1
            if not self._unanswered:
                self._answered.set()

    async def _prepare(self, topic: str) -> str:
        """Creates the topic's stream if there is none. Returns the suffix to add to message ids."""
        streams = self._client.jsm(timeout=self._settings.bus_timeout_seconds)
        try:
            name = await streams.find_stream_name_by_subject(topic)
        except nats.js.errors.ServiceUnavailableError:
            raise BrokerDownError("JetStream is not available; start the server with -js") from None
        except nats.js.errors.NotFoundError:
            await streams.add_stream(
                name=_stream_name(topic),
                subjects=[topic],
                storage=StorageType.FILE,
                duplicate_window=self._settings.bus_dedupe_hours * 3600,
            )
            return ""
        if topic in map(topic_of, EVENT_TYPES) or (await streams.stream_info(name)).config.subjects == [topic]:
            return ""
        # A stream drops repeated ids across all its topics, so events sent again on a new topic need other ids.
        return f"@{topic}"

    async def _publish(self, topic: str, events: Sequence[Event]) -> None:
        if topic not in self._id_suffixes:
            self._id_suffixes[topic] = await self._prepare(topic)
        suffix, limit = self._id_suffixes[topic], self._client.max_payload
        for event in events:
            reply, message_id = f"{self._inbox}.{next(self._numbers)}", event.event_id + suffix
            # The client's own size check leaves out the header, and an oversized message makes the server disconnect.
            if (size := len(event.body) + len(message_id) + _HEADER_BYTES) > limit:
                self._outcomes[reply] = too_large(size, limit)
                continue
            self._outcomes[reply] = None
            self._unanswered += 1
            await self._client.publish(topic, event.body, reply, {"Nats-Msg-Id": message_id})
        while self._unanswered and not self._fault:
            self._answered.clear()
            await self._answered.wait()
        if self._unanswered:
            raise nats.errors.Error

    def send(self, topic: str, events: Sequence[Event]) -> Iterator[SendResult]:
        self._outcomes, self._unanswered = {}, 0
        try:
            self._run(self._publish(topic, events))
        finally:
            # This also runs after an error, because the acknowledgements that came before the error still count.
            for outcome in list(self._outcomes.values()):
                if outcome is None:
                    break
                yield outcome

    def close(self) -> None:
        with self._thread:
            self._thread.submit(self._disconnect).result()

    def _disconnect(self) -> None:
        # A graceful close would hang if the broker has stopped reading.
        with self._runner, suppress(nats.errors.Error, OSError):
            self._runner.run(asyncio.wait_for(self._client.close(), 0.2))
