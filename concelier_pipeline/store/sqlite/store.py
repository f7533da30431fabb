"""The embedded store: one SQLite file a tenant."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import astuple

from concelier_pipeline.model.errors import BusyError, NotFoundError, StoreError
from concelier_pipeline.model.files import make_folder
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.store.packing import compress, expanded
from concelier_pipeline.store.protocol import (
    FORMAT_VERSION,
    Condition,
    NewerFormatError,
    OneOf,
    Row,
    StoreAddress,
    Table,
)
from concelier_pipeline.store.sqlite import sql
from concelier_pipeline.store.tables import TABLES

if TYPE_CHECKING:
    from filelock import BaseFileLock

_BUSY_WAIT_MS = 120_000
_encode_tags = msgspec.json.Encoder().encode
_decode_tags = msgspec.json.Decoder(tuple[str, ...]).decode


def _folder(home: Path) -> Path:
    return home / "tenants"


def tenants_in(home: Path) -> list[str]:
    return sorted(file.stem for file in _folder(home).glob("*.sqlite") if is_slug(file.stem))


def _with_json(
    convert: Callable[[bytes], bytes], table: Table[Any], columns: Sequence[str], rows: list[tuple[Any, ...]]
) -> list[tuple[Any, ...]]:
    if table.json_column not in columns:
        return rows
    at = columns.index(table.json_column)
    return [(*row[:at], convert(row[at]), *row[at + 1 :]) for row in rows]


class SqliteStore:
    def __init__(self, address: StoreAddress, create: bool) -> None:
        self.address = address
        self.tenant = address.tenant
        self.path = _folder(address.home) / f"{address.tenant}.sqlite"
        missing = NotFoundError(f"no tenant {self.tenant!r}")
        if create:
            make_folder(address.home, self.path.parent)
        elif not self.path.exists():
            raise missing
        try:
            self._db = sqlite3.connect(self.path, _BUSY_WAIT_MS / 1000, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._explained(error) from error
        try:
            version = self._format_version()
            if version > FORMAT_VERSION:
                raise NewerFormatError(str(self.path), version)
            if not version and not create:
                raise missing
            for setting in sql.SETTINGS:
                self._run(setting)
            self.format_version = version or self._create()
            if self.format_version < FORMAT_VERSION and not create:
                self._define(sql.stand_ins)
        except BaseException:
            self.close()
            raise

    def _format_version(self) -> int:
        return int(self._run("PRAGMA user_version")[0][0])

    def _create(self) -> int:
        """Gives the format, which may be that of another process that was quicker."""
        with self.lease(_BUSY_WAIT_MS / 1000):
            if version := self._format_version():
                return version
            for setting in sql.FILE_SETTINGS:
                self._run(setting)
            with self.transaction():
                self.extend_tables()
                self.mark_migrated()
        return FORMAT_VERSION

    def _define(self, statements: Callable[[Table[Any], list[str]], Iterable[str]]) -> None:
        for table in TABLES:
            present = [column for (column,) in self._run("SELECT name FROM pragma_table_info(?)", [table.name])]
            for statement in statements(table, present):
                self._run(statement)

    def extend_tables(self) -> None:
        with self.transaction():
            self._define(sql.definition)

    def mark_migrated(self) -> None:
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.format_version = FORMAT_VERSION

    def _explained(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return BusyError(f"{self.path} is being written by another process")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return StoreError(
                f"{self.path} is damaged ({error}). Move it aside, then restore a dump or read the sources again."
            )
        if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return StoreError(f"{self.path}: {error}. It and its folder must be writable, even for reading.")
        return StoreError(f"{self.path}: {error}. What was stored before is intact; mend the cause and run again.")

    def _run(self, statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        try:
            return self._db.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _run_many(self, statement: str, values: Iterable[tuple[Any, ...]]) -> None:
        try:
            self._db.executemany(statement, values)
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _write(self, table: Table[Row], rows: Iterable[Row], replace: bool) -> None:
        values = list(map(astuple, rows))
        if not values:
            return
        # Until a run has migrated the tenant, the release that wrote it must be able to read what is added.
        if self.format_version == FORMAT_VERSION:
            values = _with_json(compress, table, table.columns, values)
        with self.transaction():
            if not sql.is_tagged(table):
                self._run_many(sql.insertion(table, replace), values)
                return
            if replace:
                values = list({fields[0]: fields for fields in values}.values())
                self.delete(table, OneOf(table.key, [fields[0] for fields in values]))
            [(last_row,)] = self._run(f"SELECT coalesce(max(row), 0) FROM {table.name}")
            encoded = ((*fields[:-1], _encode_tags(fields[-1]).decode()) for fields in values)
            self._run_many(sql.insertion(table, replace=False), encoded)
            self._run(sql.tagging(table), [last_row])
            if "words" in table.columns:
                self._run(sql.indexing_words(table), [last_row])

    def find(
        self, table: Table[Row], *where: Condition, order: Sequence[str] = (), limit: int | None = None, skip: int = 0
    ) -> list[Row]:
        found = self.select(table, table.columns, *where, order=order, limit=limit, skip=skip)
        make = table.row
        if sql.is_tagged(table):
            return [make(*fields[:-1], _decode_tags(fields[-1])) for fields in found]
        return [make(*fields) for fields in found]

    def select(
        self,
        table: Table[Any],
        columns: Sequence[str],
        *where: Condition,
        order: Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
    ) -> list[tuple[Any, ...]]:
        return _with_json(expanded, table, columns, self._run(*sql.query(table, columns, where, order, limit, skip)))

    def count(self, table: Table[Any], *where: Condition) -> int:
        return int(self._run(*sql.counting(table, where))[0][0])

    def add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        self._write(table, rows, replace=False)

    def put(self, table: Table[Row], rows: Iterable[Row]) -> None:
        self._write(table, rows, replace=True)

    def delete(self, table: Table[Any], *where: Condition) -> None:
        clause, parameters = sql.where_clause(table, where)
        with self.transaction():
            if not sql.is_tagged(table):
                self._run(f"DELETE FROM {table.name}{clause}", parameters)
            # The rows are found first, since the conditions may be on the tags that are about to go.
            elif doomed := [row for (row,) in self._run(f"SELECT row FROM {table.name}{clause}", parameters)]:
                clause, parameters = sql.where_clause(table, [OneOf("row", doomed)])
                self._run_many(
                    f"DELETE FROM {table.name}_tags WHERE tag = ? AND row = ?",
                    self._run(sql.tags_of(table, clause), parameters),
                )
                if "words" in table.columns:
                    self._run(sql.forgetting_words(table, clause), parameters)
                self._run(f"DELETE FROM {table.name}{clause}", parameters)

    @contextmanager
    def _within(self, begin: str) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        try:
            self._run(begin)
            yield
            self._run("COMMIT")
        finally:
            self._db.rollback()

    @contextmanager
    def transaction(self, wait: bool = True) -> Iterator[None]:
        if not wait:
            self._run("PRAGMA busy_timeout = 0")
        try:
            with self._within("BEGIN IMMEDIATE"):
                yield
        finally:
            if not wait:
                self._run(f"PRAGMA busy_timeout = {_BUSY_WAIT_MS}")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._within("BEGIN")

    @cached_property
    def _lock(self) -> "BaseFileLock":
        from filelock import FileLock

        # The system lets go of a file lock when its process dies.
        return FileLock(self.path.with_suffix(".lease"), thread_local=False)

    @contextmanager
    def lease(self, wait_seconds: float) -> Iterator[None]:
        try:
            held = self._lock.acquire(timeout=wait_seconds)
        except TimeoutError:
            raise BusyError(f"another run is still writing to tenant {self.tenant!r}") from None
        with held:
            yield

    def drop(self) -> None:
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")
        for ending in ("-wal", "-shm", ""):
            self.path.with_name(self.path.name + ending).unlink(missing_ok=True)

    def close(self) -> None:
        self._db.close()
