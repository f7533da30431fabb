"""Keeps the events that wait for a broker. Each tenant has a folder of small sorted files, which are written once.

A file holds whole events, so it can be sent from any machine. Its name gives its event type, its number of events and
the hash of its bytes. Beside the file, `NAME.done` counts the lines that no longer need to be sent.
"""

import heapq
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import EVENT_TYPES, Event, message_id
from concelier_pipeline.model.files import atomic_write
from concelier_pipeline.model.ids import is_slug

# These limits keep a file small enough to be sorted in memory. The sorted files are merged when they are read.
SEGMENT_EVENTS = 20_000
SEGMENT_BYTES = 16 << 20
_READ_BYTES = 16 << 10

_NAME = re.compile(rf"({'|'.join(map(re.escape, EVENT_TYPES))})-([0-9]+)-[0-9a-f]{{32}}\.jsonl")
_LINE_START = b'{"cursor":'


class _TracePosition(Struct, gc=False):
    revision: int = 0
    sequence: int = 0


class _Envelope(Struct, gc=False):
    event_id: str
    source: str
    trace: _TracePosition
    advisory_id: str = ""
    advisory_ids: tuple[str, ...] = ()


class _SpoolLine(Struct, gc=False):
    cursor: int
    event: Raw


_decode_line = msgspec.json.Decoder(_SpoolLine).decode
_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def _subject_of(event_id: str) -> str:
    return event_id.split(":")[1]


def _parsed(line: bytes) -> tuple[tuple[str, int], Event]:
    """Returns a line's sort key and event. Retries are sorted by observation or linkset id, then oldest first."""
    entry = _decode_line(line)
    envelope = _decode_envelope(entry.event)
    subject, advisory_id = _subject_of(envelope.event_id), envelope.advisory_id or envelope.advisory_ids[0]
    event = Event(entry.cursor, envelope.event_id, subject, envelope.source, advisory_id, bytes(entry.event))
    return (subject, envelope.trace.revision or envelope.trace.sequence), event


class Segment(NamedTuple):
    name: str
    data: bytes


def segment_of(event_type: str, events: Iterable[Event]) -> Segment:
    """Returns the spool file for these events. The same events always give the same name and bytes."""
    ordered = sorted(events, key=lambda event: (_subject_of(event.event_id), event.cursor))
    data = b"".join(event.with_cursor() + b"\n" for event in ordered)
    return Segment(f"{event_type}-{len(ordered)}-{sha256_hex(data)[:32]}.jsonl", data)


def type_of(name: str) -> str:
    return name.split("-")[0]


def size_of(name: str) -> int:
    return int(name.split("-")[1])


def _whole_events(data: bytes) -> Iterator[Event]:
    # Do not split by lines: a crash can cut off a line's end, or leave zeros in its place.
    for piece in data.split(_LINE_START)[1:]:
        try:
            _, event = _parsed(_LINE_START + re.split(rb"[\n\0]", piece, maxsplit=1)[0])
            envelope: dict[str, Any] = msgspec.json.decode(event.body)
            if envelope.pop("event_id") == message_id(envelope, event.subject):
                yield event
        except (ValueError, LookupError):
            continue


def spool_root(home: Path) -> Path:
    return home / "spool"


def spooled_tenants(root: Path) -> list[str]:
    return sorted({file.parent.name for file in root.glob("*/*.jsonl") if is_slug(file.parent.name)})


class Spool:
    def __init__(self, root: Path, tenant: str) -> None:
        self.folder = root / tenant

    def names(self) -> list[str]:
        return sorted(file.name for file in self.folder.glob("*.jsonl") if _NAME.fullmatch(file.name))

    def done(self, name: str) -> int:
        try:
            return int((self.folder / f"{name}.done").read_bytes())
        except (FileNotFoundError, ValueError):
            return 0

    def waiting(self, names: Iterable[str]) -> int:
        return sum(size_of(name) - self.done(name) for name in names)

    def mark_done(self, name: str, lines: int) -> None:
        # The file is not synced: if the count is lost or cut short, some events are merely sent again.
        (self.folder / f"{name}.done").write_text(str(lines))

    def write(self, segment: Segment, suffix: str = "") -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.folder / (segment.name + suffix)) as file:
            file.write(segment.data)

    def remove(self, name: str) -> None:
        (self.folder / f"{name}.done").unlink(missing_ok=True)
        (self.folder / name).unlink(missing_ok=True)

    def is_intact(self, name: str) -> bool:
        file = self.folder / name
        return file.exists() and name.endswith(f"-{sha256_hex(file.read_bytes())[:32]}.jsonl")

    def salvage(self, name: str) -> int:
        """Moves the intact events of a damaged file to a new file, and returns the number of events that were lost.

        The damaged file is kept as `NAME.damaged`.
        """
        data = (self.folder / name).read_bytes()
        events = list(_whole_events(data))
        self.write(Segment(name, data), ".damaged")
        sound = segment_of(type_of(name), events)
        self.write(sound)
        if sound.name != name:
            self.remove(name)
        return max(0, size_of(name) - len(events))

    def merged(self, names: Iterable[str]) -> Iterator[tuple[str, Event]]:
        """Yields the file name and the event for all that waits in these intact files, in the order of retries."""
        streams = (self._entries(name) for name in names)
        return ((name, event) for _, name, event in heapq.merge(*streams, key=lambda entry: entry[0]))

    def _entries(self, name: str) -> Iterator[tuple[tuple[str, int], str, Event]]:
        for line in islice(self._lines(name), self.done(name), None):
            place, event = _parsed(line)
            yield place, name, event

    def _lines(self, name: str) -> Iterator[bytes]:
        # The file is closed between reads, since a long outage leaves more files than a process may have open.
        offset = 0
        while True:
            with (self.folder / name).open("rb") as file:
                file.seek(offset)
                lines, offset = file.readlines(_READ_BYTES), file.tell()
            if not lines:
                return
            yield from lines
