"""Writes a line of JSON for each thing that happens to an event, to log files of bounded size."""

import logging
from collections.abc import Iterable
from logging.handlers import RotatingFileHandler
from pathlib import Path

import msgspec
from msgspec import Struct

from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.files import make_folder
from concelier_pipeline.model.times import now

FILE_BYTES = 64 << 20
OLDER_FILES = 2

# An event's id, subject, source and advisory id; then the result and, for a refusal, its cause.
Entry = tuple[str, str, str, str, str, str | None]


class _JournalLine(Struct, omit_defaults=True, gc=False):
    at: str
    tenant: str
    event_type: str
    event_id: str
    source: str
    advisory_id: str
    result: str
    topic: str | None = None
    observation_id: str | None = None
    cause: str | None = None


_encode_lines = msgspec.json.Encoder().encode_lines


class _Journal(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Raises the error that is being handled. On a full disk, `logging` would only print a traceback and go on."""
        raise


def write_journal(home: Path, tenant: str, event_type: str, entries: Iterable[Entry], topic: str | None = None) -> None:
    """Appends the entries to the tenant's journal. Only the tenant's one writer may call this.

    The whole batch is passed to `logging` as one record, because a record for each line would be too slow.
    """
    at, observed = now(), event_type == OBSERVATION_UPDATED
    lines = _encode_lines(
        _JournalLine(
            at, tenant, event_type, event_id, source, advisory_id, result, topic, about if observed else None, cause
        )
        for event_id, about, source, advisory_id, result, cause in entries
    )
    file = home / "logs" / f"events-{tenant}.log"
    make_folder(home, file.parent)
    handler = _Journal(file, maxBytes=FILE_BYTES, backupCount=OLDER_FILES, encoding="utf-8")
    handler.terminator = ""
    handler.emit(logging.makeLogRecord({"msg": lines.decode()}))
    handler.close()
