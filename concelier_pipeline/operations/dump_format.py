"""Defines what a dump holds: a zip of JSON Lines files, and a manifest with their hashes."""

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
    INVENTORIES,
    JUDGMENT_LOG,
    MATCHED_WATCHES,
    PROBLEMS,
    PUBLICATIONS,
    REPOSITORY_FILES,
    REVISIONS,
    SIGNATURES,
    SKIPPED,
    WATCH_LOG,
    WATCH_UPDATES,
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
    """Holds the one key that the manifest has in every dump format."""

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
    # The format of the store that the rows were copied from. A restore converts the rows as a migration would have.
    store_format: int = 1
    # What the dump lacks, because it was damaged in that store and could not be derived.
    lost: tuple[str, ...] = ()
    # Whether some record is lost together with its observation. The dump's last publication then proves no coverage.
    lacks_records: bool = False

    @property
    def copied(self) -> list["CopiedTable"]:
        return [copied for copied in COPIED if copied.since_format <= self.concelier_dump]


class StoredRecord(Struct, frozen=True, omit_defaults=True):
    """Holds an upstream record and the facts of its arrival. The rest of an observation is derived from these."""

    id: str
    source: str
    ingested_at: str
    feed: str
    origin: str
    run_id: str
    record: Raw
    # If the upstream record was damaged, `record` is null, and this field keeps the observation that was derived from
    # it. The observation's `derived` column is not compressed here.
    observation: ObservationRow | None = None


_split_keys = msgspec.json.Decoder(dict[str, Raw]).decode


class CopiedTable(NamedTuple):
    """Describes a table that is copied row for row."""

    table: Table[Any]
    # A table may have one column of bytes. A `json_column` holds JSON, which is written into the line as it is.
    # A `packed_column` holds compressed bytes, which are expanded and written as base64.
    json_column: str | None = None
    packed_column: str | None = None
    # The first dump format that has this table's file.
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
    CopiedTable(REPOSITORY_FILES, since_format=4),
    CopiedTable(PUBLICATIONS, "policy"),
    *(CopiedTable(table, "body", since_format=3 if name == FINDING_UPDATED else 1) for name, table in EVENTS.items()),
    CopiedTable(SIGNATURES, "envelope"),
    CopiedTable(PROBLEMS, packed_column="data"),
    CopiedTable(SKIPPED, since_format=2),
    CopiedTable(EPSS, "scores", since_format=3),
    CopiedTable(DECISIONS, "body", since_format=3),
    CopiedTable(WATCHES, packed_column="sbom", since_format=3),
    CopiedTable(WATCH_LOG, packed_column="data", since_format=4),
    CopiedTable(WATCH_UPDATES, since_format=4),
    CopiedTable(JUDGMENT_LOG, packed_column="data", since_format=3),
    CopiedTable(INVENTORIES, packed_column="items", since_format=4),
    CopiedTable(MATCHED_WATCHES, "summary", since_format=3),
    CopiedTable(WATCHED_PACKAGES, "body", since_format=3),
    CopiedTable(FINDINGS, "body", since_format=3),
    CopiedTable(DOCUMENTS, "value"),
)
