"""Implements the store protocol on MongoDB."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from pymongo.client_session import ClientSession
from pymongo.database import Database

from concelier_pipeline.store.checksums import CHECKSUM, damaged_row
from concelier_pipeline.store.mongo import lease, overflow
from concelier_pipeline.store.mongo.client import Document, explaining
from concelier_pipeline.store.mongo.contract import layout_of
from concelier_pipeline.store.mongo.indexes import create_indexes
from concelier_pipeline.store.mongo.layout import TENANT
from concelier_pipeline.store.mongo.sessions import TENANTS, Sessions
from concelier_pipeline.store.protocol import (
    FORMAT_VERSION,
    Condition,
    Inspected,
    OneOf,
    Row,
    StoreAddress,
    Table,
    key_pages,
)
from concelier_pipeline.store.tables import DOCUMENTS, TABLES

FORMAT = "formatVersion"
# With this batch size, a reply ends at the server's limit of 16 MiB, and not after the first 101 documents.
_WHOLE_REPLIES = 1 << 20
_INSPECTED_AT_ONCE = 200

_Result = TypeVar("_Result")


def _matches_nothing(where: Sequence[Condition]) -> bool:
    return any(isinstance(condition, OneOf) and not condition.values for condition in where)


class MongoStore:
    def __init__(self, address: StoreAddress, database: Database[Document], format_version: int) -> None:
        self.address = address
        self.format_version = format_version
        self.tenant = address.tenant
        self._database = database
        self._sessions = Sessions(database, address.tenant)

    def find(
        self, table: Table[Row], *where: Condition, order: Sequence[str] = (), limit: int | None = None, skip: int = 0
    ) -> list[Row]:
        found = self.select(table, table.columns, *where, order=order, limit=limit, skip=skip)
        return [table.row(*values) for values in found]

    def select(
        self,
        table: Table[Any],
        columns: Sequence[str],
        *where: Condition,
        order: Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
    ) -> list[tuple[Any, ...]]:
        layout = layout_of(table)

        def checked(document: Document) -> tuple[Any, ...]:
            if CHECKSUM in document and not layout.is_sound(document):
                raise damaged_row(table, document.get(layout.key))
            return layout.values(document, columns)

        return self._read(table, columns, where, checked, order, limit, skip)

    def _read(
        self,
        table: Table[Any],
        columns: Sequence[str],
        where: Sequence[Condition],
        convert: Callable[[Document], _Result],
        order: Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
    ) -> list[_Result]:
        if limit == 0 or _matches_nothing(where):
            return []
        layout, rows = layout_of(table), self._database[table.name]

        def query(session: ClientSession | None) -> list[_Result]:
            parts = overflow.Overflow(rows, self.tenant, session)
            with rows.find(
                **self._matching(table, where, order, session),
                projection=layout.projection(columns),
                sort=layout.sort(order) or None,
                skip=skip,
                limit=limit or 0,
                batch_size=_WHOLE_REPLIES,
            ) as found:
                return [convert(parts.made_whole(document)) for document in found]

        return self._sessions.read(query)

    def count(self, table: Table[Any], *where: Condition) -> int:
        rows = self._database[table.name]
        return self._sessions.read(lambda session: rows.count_documents(**self._matching(table, where, (), session)))

    def _matching(
        self, table: Table[Any], where: Sequence[Condition], order: Sequence[str], session: ClientSession | None
    ) -> Document:
        """Returns the driver's arguments that select the rows which meet these conditions."""
        layout, parts = layout_of(table), overflow.Overflow(self._database[table.name], self.tenant, session)
        tests: list[Document] = [{TENANT: self.tenant}]
        hint = layout.hint(where, order)
        for condition in where:
            test = layout.test(condition)
            if isinstance(condition, OneOf) and condition.column == "tags" and (keys := parts.tagged(condition.values)):
                test, hint = {"$or": [test, layout.test(OneOf(table.key, keys))]}, None
            tests.append(test)
        return {"filter": {"$and": tests}, "session": session} | ({"hint": hint} if hint else {})

    # No other writer runs during a transaction, so `add` and `put` need no upserts, which cost the server far more.

    def add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        if first := {getattr(row, table.key): row for row in reversed(list(rows))}:
            with self.transaction():
                known = {key for (key,) in self.select(table, [table.key], OneOf(table.key, first))}
                self._insert(table, [row for key, row in reversed(first.items()) if key not in known])

    def put(self, table: Table[Row], rows: Iterable[Row]) -> None:
        if last := {getattr(row, table.key): row for row in rows}:
            with self.transaction():
                self.delete(table, OneOf(table.key, last))
                self._insert(table, last.values())

    def _insert(self, table: Table[Row], rows: Iterable[Row]) -> None:
        layout = layout_of(table)
        fitted = [overflow.fitted(layout.document(self.tenant, row), table.name, layout.key) for row in rows]

        def change(session: ClientSession) -> None:
            self._database[table.name].insert_many([document for document, _ in fitted], session=session)
            if parts := [part for _, overflow_parts in fitted for part in overflow_parts]:
                self._database[overflow.PARTS].insert_many(parts, session=session)

        if fitted:
            self._sessions.write(change)

    def delete(self, table: Table[Any], *where: Condition) -> None:
        layout, rows = layout_of(table), self._database[table.name]

        def change(session: ClientSession) -> None:
            if rows.delete_many(**self._matching(table, where, (), session)).deleted_count and layout.movable:
                overflow.Overflow(rows, self.tenant, session).sweep(layout.key)

        if not _matches_nothing(where):
            self._sessions.write(change)

    def inspect(self, table: Table[Any]) -> Iterator[list[Inspected]]:
        layout = layout_of(table)

        def inspected(document: Document) -> Inspected:
            damaged = set() if layout.is_sound(document) or not layout.checksum else set(layout.checksum.columns)
            values = dict(zip(table.columns, layout.values(document, table.columns), strict=True))
            return Inspected.of(table, values[table.key], values, damaged, CHECKSUM in document or not layout.checksum)

        for keys in key_pages(self, table, size=_INSPECTED_AT_ONCE):
            yield self._read(table, table.columns, [OneOf(table.key, keys)], inspected)

    def has_sound_indexes(self, table: Table[Any]) -> bool:
        """Returns True, because the server checks its own pages whenever it reads them."""
        return True

    def rebuild(self, table: Table[Any], without: Collection[Any]) -> None:
        self.delete(table, OneOf(table.key, without))

    def transaction(self, wait: bool = True) -> AbstractContextManager[None]:
        return self._sessions.transaction(wait)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._sessions.snapshot()

    def lease(self, wait_seconds: float) -> AbstractContextManager[None]:
        return lease.holding(self._database[lease.LEASES], self.tenant, self._sessions, wait_seconds)

    def extend_tables(self) -> None:
        with explaining(self._database):
            create_indexes(self._database)
            for table in TABLES:
                # A missing field is read as its default, but a filter would not find it.
                for column, default in table.defaults.items():
                    field = layout_of(table).fields[column]
                    lacking = {TENANT: self.tenant, field: {"$exists": False}}
                    self._database[table.name].update_many(lacking, {"$set": {field: default}})

    def mark_migrated(self) -> None:
        with explaining(self._database):
            self._database[TENANTS].update_one({TENANT: self.tenant}, {"$max": {FORMAT: FORMAT_VERSION}})
        self.format_version = FORMAT_VERSION

    def drop(self) -> None:
        # The state is deleted just before the tenant's own document. Until then, it tells readers that the tenant is
        # incomplete.
        names = [*(table.name for table in TABLES if table is not DOCUMENTS), overflow.PARTS, DOCUMENTS.name, TENANTS]
        with explaining(self._database):
            for name in (*names, lease.LEASES):
                self._database[name].delete_many({TENANT: self.tenant})

    def close(self) -> None:
        self._sessions.close()
