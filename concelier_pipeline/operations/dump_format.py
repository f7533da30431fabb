"""What a dump holds: a zip of JSON Lines files, and a manifest with their hashes."""

import base64
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.store.packing import LOST, compress, decompress
from concelier_pipeline.store.protocol import Table
from concelier_pipeline.store.state import SourceState
from concelier_pipeline.store.tables import (
    CARRIERS,
    DECISIONS,
    DOCUMENTS,
    EPSS,
    EVENTS,
    FINDINGS,
    MATCHED_WATCHES,
    PROBLEMS,
    PUBLICATIONS,
    REVISIONS,
    SIGNATURES,
    SKIPPED,
    VEX_LOG,
    WATCHED_PACKAGES,
    WATCHES,
    ObservationRow,
)

DUMP_FORMAT = 4
MANIFEST = "manifest.json"
RECORDS = "upstream_records.jsonl"


class FileSummary(Struct, frozen=True):
    rows: int
    sha256: str


class Versioned(Struct, frozen=True):
    """The one key that every format's manifest has."""

    concelier_dump: int


class DumpManifest(Versioned, frozen=True):
    tenant: str
    digest: str
    reader_version: int
    rules_version: int
    sources: dict[str, SourceState]
    observation_sum: str
    released: dict[str, int]
    released_by_source: dict[str, int]
    files: dict[str, FileSummary]
    # Of the store that the rows were copied from. A restore converts them as a migration would have.
    store_format: int = 1
    # What was damaged in that store and could not be derived, so that the dump lacks it.
    lost: tuple[str, ...] = ()
    # Some record is lost together with its observation, so the dump's last publication vouches for nothing.
    lacks_records: bool = False

    @property
    def copied(self) -> list["CopiedTable"]:
        return [copied for copied in COPIED if copied.since_format <= self.concelier_dump]


class StoredRecord(Struct, frozen=True, omit_defaults=True):
    """An upstream record and the facts of its arrival. The rest of an observation is derived from these."""

    id: str
    source: str
    ingested_at: str
    feed: str
    origin: str
    run_id: str
    record: Raw
    # Where the record is damaged and so null, this keeps what was derived from it. Its `derived` is not compressed.
    observation: ObservationRow | None = None


_split_keys = msgspec.json.Decoder(dict[str, Raw]).decode


class CopiedTable(NamedTuple):
    """A table that is copied row for row."""

    table: Table[Any]
    # Its column of bytes: JSON, which stands in the line as it is, or else compressed bytes, which go as base64.
    json_column: str | None = None
    packed_column: str | None = None
    # Dumps of an earlier format lack its file.
    since_format: int = 1

    @property
    def file(self) -> str:
        return f"{self.table.name}.jsonl"

    def line(self, row: Struct) -> bytes:
        fields = msgspec.structs.asdict(row)
        if self.json_column:
            fields[self.json_column] = Raw(fields[self.json_column])
        if self.packed_column:
            packed = fields[self.packed_column]
            fields[self.packed_column] = None if packed == LOST else decompress(packed)
        return canonical_json(fields)

    def row(self, line: bytes) -> Any:
        raw = _split_keys(line)
        fields = {
            name: bytes(value) if name == self.json_column else msgspec.json.decode(value)
            for name, value in raw.items()
        }
        if self.packed_column:
            text = fields[self.packed_column]
            fields[self.packed_column] = LOST if text is None else compress(base64.b64decode(text))
        return msgspec.convert(fields, self.table.row)


COPIED = (
    CopiedTable(REVISIONS),
    CopiedTable(CARRIERS),
    CopiedTable(PUBLICATIONS, "policy"),
    *(CopiedTable(table, "body", since_format=3 if name == FINDING_UPDATED else 1) for name, table in EVENTS.items()),
    CopiedTable(SIGNATURES, "envelope"),
    CopiedTable(PROBLEMS, packed_column="data"),
    CopiedTable(SKIPPED, since_format=2),
    CopiedTable(EPSS, "scores", since_format=3),
    CopiedTable(DECISIONS, "body", since_format=3),
    CopiedTable(WATCHES, packed_column="sbom", since_format=3),
    CopiedTable(VEX_LOG, packed_column="data", since_format=3),
    CopiedTable(MATCHED_WATCHES, "summary", since_format=3),
    CopiedTable(WATCHED_PACKAGES, "body", since_format=3),
    CopiedTable(FINDINGS, "body", since_format=3),
    CopiedTable(DOCUMENTS, "value"),
)
