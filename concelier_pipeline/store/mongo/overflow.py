"""A document holds 16 MiB. The blobs of a larger one go, in parts, to a collection of their own.

GridFS would do the same, but cannot take part in a transaction.
"""

import bson
import msgspec
from bson import ObjectId
from bson.raw_bson import RawBSONDocument
from pymongo.client_session import ClientSession
from pymongo.collection import Collection

from concelier_pipeline.store.mongo.client import Document
from concelier_pipeline.store.mongo.layout import OVERFLOW, TENANT
from concelier_pipeline.store.packing import pack
from concelier_pipeline.store.protocol import StoreError

PARTS = "overflow_parts"
PARTS_INDEX = [(TENANT, 1), ("table", 1), (OVERFLOW, 1), ("part", 1)]

# Short of the limit, which leaves room for the fields that tell what is missing.
MOST_BYTES = 15 << 20
_PART_BYTES = 4 << 20


def fitted(document: Document, table: str, key: str) -> tuple[RawBSONDocument, list[Document]]:
    """The document as it is to be stored, and the parts that go with it. `key` is its key's field."""
    encoded = bson.encode(document)
    blobs = {name: value for name, value in document.items() if isinstance(value, bytes)}
    if len(encoded) <= MOST_BYTES or not blobs:
        return RawBSONDocument(encoded), []
    data, name = pack(blobs), ObjectId()
    owner = {TENANT: document[TENANT], "table": table, OVERFLOW: name, "key": document[key]}
    starts = range(0, len(data), _PART_BYTES)
    parts = [owner | {"part": part, "data": data[start : start + _PART_BYTES]} for part, start in enumerate(starts)]
    rest = {field: value for field, value in document.items() if field not in blobs}
    return RawBSONDocument(bson.encode(rest | {OVERFLOW: name})), parts


def made_whole(document: Document, rows: Collection[Document], tenant: str, session: ClientSession | None) -> Document:
    if OVERFLOW not in document:
        return document
    own = {TENANT: tenant, "table": rows.name, OVERFLOW: document.pop(OVERFLOW)}
    data = b"".join(part["data"] for part in rows.database[PARTS].find(own, sort=[("part", 1)], session=session))
    try:
        return document | msgspec.msgpack.decode(data, type=dict[str, bytes])
    except msgspec.DecodeError:
        raise StoreError(f"a large value in {rows.name} is incomplete, or was replaced while it was read") from None


def sweep(rows: Collection[Document], key: str, tenant: str, session: ClientSession) -> None:
    """Deletes the parts of documents that are gone."""
    parts = rows.database[PARTS]
    own = {TENANT: tenant, "table": rows.name}
    if keys := [part["key"] for part in parts.find(own | {"part": 0}, {"key": 1}, session=session)]:
        owners = rows.find({TENANT: tenant, key: {"$in": keys}}, {OVERFLOW: 1}, session=session)
        parts.delete_many(own | {OVERFLOW: {"$nin": [owner.get(OVERFLOW) for owner in owners]}}, session=session)
