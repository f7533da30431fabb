"""Lays out the three collections that other tools read, with the contract's field names, ObjectIds and BSON dates.

Linksets and cache entries are read back from the same fields that other tools see, so an edit cannot go unnoticed.
"""

import zlib
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any

import bson
import msgspec
import zstandard
from bson import Int64, ObjectId
from bson.errors import BSONError

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.documents import ObservationDocument
from concelier_pipeline.model.ids import linkset_id
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.shapes import is_time, shown_fields
from concelier_pipeline.model.times import format_time
from concelier_pipeline.store.documents import observation_fields
from concelier_pipeline.store.mongo.client import CODEC, Document
from concelier_pipeline.store.mongo.layout import TENANT, Layout
from concelier_pipeline.store.mongo.overflow import MOST_BYTES, unmovable
from concelier_pipeline.store.packing import DAMAGE, LOST, compress, decompress
from concelier_pipeline.store.protocol import Row, Table
from concelier_pipeline.store.tables import CACHE, LINKSETS, OBSERVATIONS, CacheRow, LinksetRow, ObservationRow

# This field lists the fields that BSON cannot hold, because they are too large or have a key that BSON forbids.
OMITTED = "omitted"
# This field holds the omitted fields as compressed JSON.
PACKED = "packed"
# Every match depends on a linkset's `matchIndex`. A small index is not compressed, and so has no checksum of its own.
# This field holds a checksum for it.
_INDEX_CHECKSUM = "matchIndexChecksum"
# More products than this would not fit in a document, and listing them just to find that out can take gigabytes.
_MOST_AFFECTED = 100_000

# This encoder gives some JSON for any value that a manual edit may have put in a field.
_json_of_fields = msgspec.json.Encoder(
    order="sorted", enc_hook=lambda value: int(value) if isinstance(value, Int64) else repr(value)
).encode
_fields_of_json = msgspec.json.Decoder(Document).decode


def _date(time: str | None) -> datetime | None:
    """Converts a time to a BSON date, which has only milliseconds. The exact time is stored beside it as text."""
    try:
        return datetime.fromisoformat(time[:23]) if time else None
    except ValueError:
        return None


def _object_id(text: Any) -> Any:
    return ObjectId(text) if ObjectId.is_valid(text) and text == text.lower() else text


def _size(fields: Document) -> int:
    """Returns the size of the fields in BSON. Fields that would not decode to the same values count as too large."""
    try:
        encoded = bson.encode(fields)
    except (BSONError, OverflowError):
        return MOST_BYTES
    return len(encoded) if len(encoded) >= MOST_BYTES or bson.decode(encoded, CODEC) == fields else MOST_BYTES


def _add_fitting_fields(document: Document, fields: Document) -> list[str]:
    """Adds the fields that fit to the document, smallest first, and returns the names of the other fields."""
    room = MOST_BYTES - len(bson.encode(unmovable(document)))
    if _size(fields) < room:
        document.update(fields)
        return []
    for size, name in sorted((_size({name: value}), name) for name, value in fields.items()):
        room -= size
        if room > 0:
            document[name] = fields[name]
    document[OMITTED] = omitted = sorted(fields.keys() - document.keys())
    return omitted


class _Observations(Layout[ObservationRow]):
    """Lays out observations. The contract's fields are a copy for other tools; the pipeline itself reads `derived`."""

    has_checksum = False

    def __init__(self) -> None:
        super().__init__(OBSERVATIONS, ingested_at="ingestedAtText", modified_at="modifiedAtText")

    def document(self, tenant: str, row: ObservationRow) -> Document:
        document = {"_id": _object_id(row.id), **super().document(tenant, row)}
        try:
            fields = _fields_of_json(canonical_json(observation_fields(tenant, row, Policy(), _MOST_AFFECTED)))
        except DAMAGE:
            return document
        # The confidence depends on the tenant's policy, which may change after this document is written.
        del fields["confidence"]
        for name in (field.json_name for field in shown_fields(ObservationDocument) if is_time(field.type)):
            fields[name] = _date(fields[name])
        fields["provenance"]["fetch_time"] = _date(fields["provenance"]["fetch_time"])
        _add_fitting_fields(document, {name: value for name, value in fields.items() if name not in document})
        if "affected" not in fields:
            document[OMITTED] = sorted(["affected", *document.get(OMITTED, ())])
        return document


class _Flattened(Layout[Row]):
    """Lays out a table in which one column holds a JSON object. The object's keys become fields of the document."""

    has_checksum = False

    def __init__(self, table: Table[Row], column: str, shared: Sequence[str], **renamed: str) -> None:
        """`shared` names the fields that are both columns of the table and keys of the JSON object."""
        dated = {name: Layout(table).fields[name] for name in table.columns if name.endswith("_at")}
        super().__init__(table, **renamed, **{name: f"{field}Text" for name, field in dated.items()})
        self._column = column
        self._shared = shared
        self._dates = list(dated.values())
        self._columns_only = {"_id", TENANT, OMITTED, PACKED, *self.fields.values(), *self._dates} - {*shared}

    def to_json(self, blob: bytes) -> bytes:
        return blob

    def from_json(self, text: bytes) -> bytes:
        return text

    def document(self, tenant: str, row: Row) -> Document:
        document = super().document(tenant, row)
        document |= {name: _date(document[f"{name}Text"]) for name in self._dates}
        try:
            text = self.to_json(document[self._column])
            fields = _fields_of_json(text)
        except DAMAGE:
            return document
        shared = self._shared_values(document)
        flattened = {
            name: value for name, value in fields.items() if name not in self._columns_only and name not in shared
        }
        # If the column is not the canonical JSON of this row, it is damaged. It is then stored unchanged, so that the
        # checks find it.
        if canonical_json(flattened | shared) == text:
            del document[self._column]
            linked = {
                name: list(map(_object_id, flattened[name]))
                for name in ["observations"]
                if type(flattened.get(name)) is list
            }
            if omitted := _add_fitting_fields(document, flattened | linked):
                # This is compressed without the pipeline's dictionary, so that other tools can unpack it.
                document[PACKED] = zstandard.compress(canonical_json({name: flattened[name] for name in omitted}))
        return document

    def _shared_values(self, document: Document) -> Document:
        values = {name: document.get(name) for name in self._shared}
        for name in values.keys() & self._dates:
            date, exact = values[name], document.get(f"{name}Text")
            values[name] = exact if date == _date(exact) else format_time(date) if type(date) is datetime else date
        return values

    def projection(self, columns: Sequence[str]) -> Document:
        return {"_id": 0} if self._column in columns else super().projection(columns)

    def values(self, document: Document, columns: Sequence[str]) -> tuple[Any, ...]:
        if self._column in columns and self._column not in document:
            fields = _fields_of_json(decompress(document[PACKED])) if PACKED in document else {}
            fields |= {name: value for name, value in document.items() if name not in self._columns_only}
            if type(linked := fields.get("observations")) is list:
                fields["observations"] = [
                    str(member_id) if type(member_id) is ObjectId else member_id for member_id in linked
                ]
            document[self._column] = self.from_json(_json_of_fields(fields | self._shared_values(document)))
        # A manual edit may have removed these fields, or left values that are not text.
        document |= {name: str(document.get(name)) for name in ("advisoryId", "source")}
        return super().values(document, columns)


class _Linksets(_Flattened[LinksetRow]):
    def __init__(self) -> None:
        super().__init__(LINKSETS, "body", ("advisoryId", "source"), built_by="builtByJobId")
        self._columns_only.add(_INDEX_CHECKSUM)

    def to_json(self, blob: bytes) -> bytes:
        return decompress(blob)

    def from_json(self, text: bytes) -> bytes:
        return compress(text)

    def projection(self, columns: Sequence[str]) -> Document:
        wanted = super().projection(columns)
        return wanted | {_INDEX_CHECKSUM: 1} if "matchIndex" in wanted else wanted

    def values(self, document: Document, columns: Sequence[str]) -> tuple[Any, ...]:
        """Replaces a value that fails its check with a value that does not unpack, so the checks can name its row."""
        if "body" in columns and "body" not in document:
            # The body is compressed only as it is read, so Zstandard's checksum cannot reveal an edit. The hash can.
            body, content_hash = super().values(document, ("body", "content_hash"))
            document["body"] = body if sha256_hex(decompress(body)) == content_hash else LOST
        if document.get("matchIndex") and zlib.crc32(document["matchIndex"]) != document.get(_INDEX_CHECKSUM):
            document["matchIndex"] = zstandard.FRAME_HEADER
        return super().values(document, columns)

    def document(self, tenant: str, row: LinksetRow) -> Document:
        index = {_INDEX_CHECKSUM: zlib.crc32(row.match_index)} if row.match_index else {}
        return {"_id": ObjectId(linkset_id(tenant, row.key)), **super().document(tenant, row), **index}


_cache: Layout[CacheRow] = _Flattened(CACHE, "document", (TENANT, "advisoryId", "source", "createdAt"))
_CONTRACT: dict[Table[Any], Layout[Any]] = {OBSERVATIONS: _Observations(), LINKSETS: _Linksets(), CACHE: _cache}


@cache
def layout_of(table: Table[Any]) -> Layout[Any]:
    return _CONTRACT.get(table) or Layout(table)
