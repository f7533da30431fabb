"""Stores documents that exceed MongoDB's limit of 16 MiB. Their blobs and tags go, in parts, to another collection.

GridFS would do the same, but cannot take part in a transaction.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import bson
import msgspec
from bson import ObjectId
from bson.raw_bson import RawBSONDocument
from pymongo import IndexModel
from pymongo.client_session import ClientSession
from pymongo.collection import Collection

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.store.mongo.client import Document
from concelier_pipeline.store.mongo.layout import OVERFLOW, TENANT
from concelier_pipeline.store.packing import pack

PARTS = "overflow_parts"
PARTS_INDEXES = [IndexModel([TENANT, "table", OVERFLOW, "part"], unique=True), IndexModel([TENANT, "table", "tags"])]

# This is below the limit, to leave room for the fields that say what is missing from a document.
MOST_BYTES = 15 << 20
_PART_BYTES = 4 << 20
# The most bytes that BSON adds to a string in a list.
_ITEM_BYTES = 16


def unmovable(document: Document) -> Document:
    return {name: value for name, value in document.items() if name != "tags" and not isinstance(value, bytes)}


def fitted(document: Document, table: str, key: str) -> tuple[RawBSONDocument, list[Document]]:
    """Returns the document as it is to be stored, and its overflow parts. `key` names the document's key field."""
    encoded = bson.encode(document)
    if len(encoded) <= MOST_BYTES:
        return RawBSONDocument(encoded), []
    rest, name = unmovable(document), ObjectId()
    data = pack({field: value for field, value in document.items() if field not in rest})
    contents: list[Document] = [{"data": data[at : at + _PART_BYTES]} for at in range(0, len(data), _PART_BYTES)]
    contents += [{"tags": tags} for tags in _in_parts(document.get("tags", ()))]
    owner = {TENANT: document[TENANT], "table": table, OVERFLOW: name, "key": document[key]}
    parts = [owner | {"part": number} | content for number, content in enumerate(contents)]
    return RawBSONDocument(bson.encode(rest | {OVERFLOW: name})), parts


def _in_parts(tags: Iterable[str]) -> Iterator[list[str]]:
    part: list[str] = []
    size = 0
    for tag in tags:
        part.append(tag)
        size += len(tag.encode()) + _ITEM_BYTES
        if size > _PART_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


class Overflow:
    """Reads and deletes the overflow parts of one tenant's rows in one collection."""

    def __init__(self, rows: Collection[Document], tenant: str, session: ClientSession | None) -> None:
        self._rows = rows
        self._tenant = tenant
        self._session = session
        self._own = {TENANT: tenant, "table": rows.name}

    def _find(self, where: Document, field: str) -> list[Any]:
        parts = self._rows.database[PARTS]
        return [
            part[field] for part in parts.find(self._own | where, [field], sort=[("part", 1)], session=self._session)
        ]

    def made_whole(self, document: Document) -> Document:
        if OVERFLOW not in document:
            return document
        data = b"".join(self._find({OVERFLOW: document.pop(OVERFLOW), "data": {"$exists": True}}, "data"))
        try:
            return document | msgspec.msgpack.decode(data, type=Document)
        except msgspec.DecodeError:
            raise StoreError(
                f"a large value in {self._rows.name} is incomplete, or changed while it was read"
            ) from None

    def tagged(self, tags: Iterable[Any]) -> list[Any]:
        """Returns the keys of the rows that have one of these tags in their overflow parts."""
        return self._find({"tags": {"$in": [*tags]}}, "key")

    def sweep(self, key: str) -> None:
        """Deletes the parts of documents that are gone."""
        if keys := self._find({"part": 0}, "key"):
            owners = self._rows.find({TENANT: self._tenant, key: {"$in": keys}}, [OVERFLOW], session=self._session)
            orphans = self._own | {OVERFLOW: {"$nin": [owner.get(OVERFLOW) for owner in owners]}}
            self._rows.database[PARTS].delete_many(orphans, session=self._session)
