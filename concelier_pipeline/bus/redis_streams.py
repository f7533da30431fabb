"""Sends events to Redis Streams. Each topic has a stream, and an expiring marker for each event prevents repeats."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from concelier_pipeline.bus.address import BrokerAddress
from concelier_pipeline.bus.broker import DUPLICATE, SENT, BrokerDownError, SendResult, too_large
from concelier_pipeline.model.event import Event
from concelier_pipeline.settings import Settings

# A Redis script does not roll back, so the marker is set last. If it were set first, it would outlive a failed append
# and cause the retry to be dropped. A marker holds its stream's generation, so that a deleted stream can be refilled.
# KEYS: the stream, its generation, and then a marker for each event.
# ARGV: the markers' lifetime in seconds, and then an id and a body for each event.
_APPEND = """
local function never_written()
  if redis.call('XLEN', KEYS[1]) > 0 then return false end
  local info = redis.pcall('XINFO', 'STREAM', KEYS[1])
  for i = 1, #info, 2 do
    if info[i] == 'last-generated-id' then return info[i + 1] == '0-0' end
  end
  return redis.call('EXISTS', KEYS[1]) == 0
end
if never_written() then redis.call('INCR', KEYS[2]) end
local generation = redis.call('GET', KEYS[2]) or '0'
local appended = {}
for i = 1, #KEYS - 2 do
  if redis.pcall('GET', KEYS[i + 2]) == generation then
    appended[i] = '0'
  else
    redis.call('XADD', KEYS[1], '*', 'event_id', ARGV[2 * i], 'event', ARGV[2 * i + 1])
    redis.call('SET', KEYS[i + 2], generation, 'EX', ARGV[1])
    appended[i] = '1'
  end
end
return table.concat(appended)
"""

# A body of `_ALWAYS_FITS` bytes is below the lowest size limit that a server can be given. 512 MiB is Redis's default.
_ALWAYS_FITS = (1 << 20) - 1024
_DEFAULT_LIMIT = 512 << 20


class RedisStreams:
    def __init__(self, address: BrokerAddress, settings: Settings) -> None:
        self._marker_seconds = ceil(settings.bus_dedupe_hours * 3600)
        tls: dict[str, Any] = {"ssl": True, "ssl_ca_certs": settings.bus_ca_file, "ssl_check_hostname": True}
        self._client = redis.Redis(
            address.host.strip("[]"),
            address.port,
            address.database,
            # In `redis://SECRET@host` the secret is the password, as it is for redis-cli.
            username=address.user if address.password else None,
            password=address.password or address.user or None,
            socket_timeout=settings.bus_timeout_seconds,
            socket_connect_timeout=settings.bus_timeout_seconds,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            **(tls if address.tls or settings.bus_ca_file else {}),
        )
        try:
            self._client.ping()
        except redis.RedisError as error:
            self.close()
            raise BrokerDownError(str(error)) from None

    def _size_limit(self) -> int:
        """Asks the server for its size limit beforehand, since it answers a larger value by closing the connection."""
        try:
            limits: Any = self._client.config_get("proto-max-bulk-len")
            return int(limits.get("proto-max-bulk-len", _DEFAULT_LIMIT))
        except redis.ResponseError:
            return _DEFAULT_LIMIT

    def _append(self, topic: str, events: list[Event]) -> Iterator[SendResult]:
        markers = [f"{topic}:sent:{event.event_id}" for event in events]
        fields = [field for event in events for field in (event.event_id, event.body)]
        keys = [topic, f"{topic}:generation", *markers]
        appended: Any = self._client.eval(_APPEND, len(keys), *keys, self._marker_seconds, *fields)
        return (SENT if flag == "1" else DUPLICATE for flag in appended.decode())

    def send(self, topic: str, events: Sequence[Event]) -> Iterator[SendResult]:
        try:
            limit = self._size_limit() if max(len(event.body) for event in events) > _ALWAYS_FITS else _ALWAYS_FITS
            for fits, group in groupby(events, lambda event: len(event.body) <= limit):
                part = list(group)
                yield from self._append(topic, part) if fits else (too_large(len(event.body), limit) for event in part)
        except redis.RedisError as error:
            raise BrokerDownError(str(error).partition(" script: ")[0]) from None

    def close(self) -> None:
        self._client.close()
