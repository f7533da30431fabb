"""A table's rows as documents, and conditions on them as filters."""

import re
from collections.abc import Sequence
from typing import Any, Generic, get_args, get_type_hints

from msgspec.structs import astuple

from concelier_pipeline.store.checksums import CHECKSUM, row_checksum
from concelier_pipeline.store.mongo.client import Document
from concelier_pipeline.store.protocol import Compare, Condition, HasWords, NoneOf, OneOf, Row, Table

TENANT = "tenantId"
# Names the parts that hold what a document had no room for.
OVERFLOW = "overflow"

_OPERATORS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}


def _camel(column: str) -> str:
    first, *rest = column.split("_")
    return first + "".join(word.title() for word in rest)


class Layout(Generic[Row]):
    """One field a column."""

    # Other tools read and may edit the collections of the contract, so those have no checksum.
    has_checksum = True

    def __init__(self, table: Table[Row], **renamed: str) -> None:
        self.table = table
        self.checksum = row_checksum(table, packs=False) if self.has_checksum else None
        self.fields = {column: renamed.get(column, _camel(column)) for column in table.columns}
        self.key = self.fields[table.key]
        self._defaults = table.defaults
        hints = get_type_hints(table.row)
        self.movable = {
            name for name in table.columns if name == "tags" or bytes in (hints[name], *get_args(hints[name]))
        }
        # Each ends in the key, so that rows which tie come in one order.
        indexed = [(table.key,), *(tuple(dict.fromkeys((*index, table.key))) for index in table.indexes)]
        if table.is_tagged:
            # With the other indexed columns in it, a search by tag is filtered and counted from the index alone.
            indexed.append(("tags", *(index[0] for index in indexed)))
        self.indexes = {index[0]: [(TENANT, 1), *self.sort(index)] for index in indexed}

    def document(self, tenant: str, row: Row) -> Document:
        document = {TENANT: tenant, **dict(zip(self.fields.values(), astuple(row), strict=True))}
        return document | {CHECKSUM: self.checksum.of(row)} if self.checksum else document

    def is_sound(self, document: Document) -> bool:
        if not self.checksum:
            return True
        # The driver gives a large number a type of its own.
        values = [
            int(value) if isinstance(value, int) else value for value in self.values(document, self.checksum.columns)
        ]
        return self.checksum.holds(values, document.get(CHECKSUM))

    def projection(self, columns: Sequence[str]) -> Document:
        wanted = {"_id": 0}
        if self.checksum and self.checksum.applies_to(columns):
            columns, wanted[CHECKSUM] = [*columns, *self.checksum.columns], 1
        wanted |= {self.fields[column]: 1 for column in columns}
        return wanted if self.movable.isdisjoint(columns) else wanted | {OVERFLOW: 1}

    def values(self, document: Document, columns: Sequence[str]) -> tuple[Any, ...]:
        if "tags" in document:
            document["tags"] = tuple(document["tags"])
        return tuple([document.get(self.fields[column], self._defaults.get(column)) for column in columns])

    def test(self, condition: Condition) -> Document:
        if isinstance(condition, HasWords):
            # The text index gives the rows that have any of some words, so it gets one: the longest is likely rare.
            each = [re.compile(f"(^| ){word}( |$)") for word in condition.words]
            index = {} if condition.are_common else {"$text": {"$search": max(condition.words, key=len)}}
            return {**index, "words": {"$all": each}}
        if isinstance(condition, Compare):
            return {self.fields[condition.column]: {_OPERATORS[condition.operator]: condition.value}}
        return {
            self.fields[condition.column]: {"$nin" if isinstance(condition, NoneOf) else "$in": [*condition.values]}
        }

    def sort(self, order: Sequence[str]) -> list[tuple[str, int]]:
        return [(self.fields[by.removeprefix("-")], -1 if by.startswith("-") else 1) for by in order]

    def hint(self, where: Sequence[Condition], order: Sequence[str] = ()) -> list[tuple[str, int]] | None:
        """The index, where only one makes sense. All start with the tenant, so the server would try every one."""
        key = self.table.key
        if any(isinstance(condition, HasWords) for condition in where):
            # The server takes no hint beside its text index.
            return None
        if any(isinstance(condition, OneOf) and condition.column == key for condition in where):
            return self.indexes[key]
        columns = {condition.column for condition in where} | {by.removeprefix("-") for by in order[:1]}
        if "tags" in columns and not order:
            return self.indexes["tags"]
        return self.indexes.get(next(iter(columns), key)) if len(columns) < 2 else None
