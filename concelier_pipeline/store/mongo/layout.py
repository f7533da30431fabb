"""Turns a table's rows into documents, and conditions on rows into filters."""

import re
from collections.abc import Sequence
from typing import Any, Generic, get_args, get_type_hints

from msgspec.structs import astuple

from concelier_pipeline.store.checksums import CHECKSUM, row_checksum
from concelier_pipeline.store.mongo.client import Document
from concelier_pipeline.store.protocol import Compare, Condition, HasWords, NoneOf, OneOf, Row, Table

TENANT = "tenantId"
# This field holds the id of the overflow parts, which store the values that did not fit in the document.
OVERFLOW = "overflow"

_OPERATORS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}


def _camel(column: str) -> str:
    first, *rest = column.split("_")
    return first + "".join(word.title() for word in rest)


class Layout(Generic[Row]):
    """Stores each column of a table as one field of a document."""

    # This is False for the collections of the contract, because other tools read them and may edit them.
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
        # Each index ends in the key, so that rows which tie always come in the same order.
        indexed = [(table.key,), *(tuple(dict.fromkeys((*index, table.key))) for index in table.indexes)]
        if table.is_tagged:
            # This index includes the other indexed columns, so a search by tag is filtered and counted from it alone.
            indexed.append(("tags", *(index[0] for index in indexed)))
        self.indexes = {index[0]: [(TENANT, 1), *self.sort(index)] for index in indexed}

    def document(self, tenant: str, row: Row) -> Document:
        document = {TENANT: tenant, **dict(zip(self.fields.values(), astuple(row), strict=True))}
        return document | {CHECKSUM: self.checksum.of(row)} if self.checksum else document

    def is_sound(self, document: Document) -> bool:
        if not self.checksum:
            return True
        # The driver returns a large number as an Int64, which the checksum needs as a plain int.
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
            # Given several words, the text index finds the rows that have any of them. So it is given only the longest
            # word, which is likely to be rare, and the patterns test for all words.
            patterns = [re.compile(f"(^| ){word}( |$)") for word in condition.words]
            index = {} if condition.are_common else {"$text": {"$search": max(condition.words, key=len)}}
            return {**index, "words": {"$all": patterns}}
        if isinstance(condition, Compare):
            return {self.fields[condition.column]: {_OPERATORS[condition.operator]: condition.value}}
        return {
            self.fields[condition.column]: {"$nin" if isinstance(condition, NoneOf) else "$in": [*condition.values]}
        }

    def sort(self, order: Sequence[str]) -> list[tuple[str, int]]:
        return [(self.fields[by.removeprefix("-")], -1 if by.startswith("-") else 1) for by in order]

    def hint(self, where: Sequence[Condition], order: Sequence[str] = ()) -> list[tuple[str, int]] | None:
        """Returns the index to use, if only one makes sense.

        All indexes start with the tenant, so without a hint the server would try every index.
        """
        key = self.table.key
        if any(isinstance(condition, HasWords) for condition in where):
            # The server accepts no hint in a query that uses the text index.
            return None
        if any(isinstance(condition, OneOf) and condition.column == key for condition in where):
            return self.indexes[key]
        columns = {condition.column for condition in where} | {by.removeprefix("-") for by in order[:1]}
        if "tags" in columns and not order:
            return self.indexes["tags"]
        return self.indexes.get(next(iter(columns), key)) if len(columns) < 2 else None
