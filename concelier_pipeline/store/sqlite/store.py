"""Implements the store protocol on SQLite, with one file for each tenant."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import BusyError, NotFoundError, StoreError
from concelier_pipeline.model.files import make_folder
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.text import printable
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import (
    FORMAT_VERSION,
    Compare,
    Condition,
    Inspected,
    NewerFormatError,
    OneOf,
    Row,
    StoreAddress,
    Table,
)
from concelier_pipeline.store.sqlite import compression, sql
from concelier_pipeline.store.sqlite.inspection import Inspector
from concelier_pipeline.store.sqlite.rows import packed_rows, plain_rows, reading, unpacked, with_checksums
from concelier_pipeline.store.tables import LINKSETS, TABLES

if TYPE_CHECKING:
    from filelock import BaseFileLock

_BUSY_WAIT_MS = 120_000
_FREE_PAGES_KEPT = 64
# Rows are removed from the tag index in small batches, because a row can have thousands of tags.
_UNINDEXED_AT_ONCE = 100


class DamagedFileError(DamagedError):
    """Reports damage to SQLite's own structures, and not only to a value in them."""

    @property
    def lines(self) -> list[str]:
        advice = "If `concelier replay` cannot mend it, move it aside, then restore a dump or read the sources again."
        return [f"{printable(self.args[0])}. {advice}"]


def _folder(home: Path) -> Path:
    return home / "tenants"


def tenants_in(home: Path) -> list[str]:
    return sorted(file.stem for file in _folder(home).glob("*.sqlite") if is_slug(file.stem))


def delete_files(home: Path, tenant: str) -> None:
    for ending in ("-wal", "-shm", ""):
        (_folder(home) / f"{tenant}.sqlite{ending}").unlink(missing_ok=True)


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
        self._compressor = compression.Compressor(self._run)
        self._inspector = Inspector(self._db, self._run, self._compressor)
        self._db.create_function(sql.HAS_WORDS, 3, self._has_words)
        try:
            version = self._format_version()
            if version > FORMAT_VERSION:
                raise NewerFormatError(str(self.path), version)
            if not version and not create:
                raise missing
            for setting in sql.SETTINGS:
                self._run(setting)
            self.format_version = version or self._create()
        except BaseException:
            self.close()
            raise

    def _format_version(self) -> int:
        return int(self._run("PRAGMA user_version")[0][0])

    def _create(self) -> int:
        """Creates the tables, unless another process was quicker. Returns the format version that the file now has."""
        with self.lease(_BUSY_WAIT_MS / 1000):
            if version := self._format_version():
                return version
            for setting in sql.FILE_SETTINGS:
                self._run(setting)
            with self.transaction():
                self.extend_tables()
                self.mark_migrated()
        return FORMAT_VERSION

    def extend_tables(self) -> None:
        with self.transaction():
            for table in TABLES:
                present = [column for (column,) in self._run("SELECT name FROM pragma_table_info(?)", [table.name])]
                for statement in sql.definition(table, present):
                    self._run(statement)
            self._run(compression.DEFINITION)

    def mark_migrated(self) -> None:
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.format_version = FORMAT_VERSION

    def _explained(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return BusyError(f"{self.path} is being written by another process")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return DamagedFileError(f"{self.path} is damaged ({error})")
        if str(error).startswith("Could not decode to UTF-8"):
            return DamagedError("a stored text")
        if str(error).startswith(("no such module", "no such table: json_each")):
            return StoreError(
                f"this Python's SQLite ({sqlite3.sqlite_version}) lacks FTS5 or JSON, which the store needs: {error}. "
                "Use a Python from python.org, Homebrew or your distribution."
            )
        if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return StoreError(f"{self.path}: {error}. It and its folder must be writable, even for reading.")
        return StoreError(f"{self.path}: {error}. What was stored before is intact; mend the cause and run again.")

    def _run(self, statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        try:
            return self._db.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from error
        except UnicodeDecodeError:
            # SQLite's message quotes a damaged name from the file's schema.
            raise DamagedFileError(f"{self.path} is damaged (its schema)") from None

    def _run_many(self, statement: str, values: Iterable[tuple[Any, ...]]) -> None:
        try:
            self._db.executemany(statement, values)
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _has_words(self, plain: str | None, packed: bytes | None, wanted: str) -> bool:
        [(words,)] = unpacked(LINKSETS, ("words",), [(plain, packed)], self._compressor)
        return all(f" {word} " in f" {words} " for word in wanted.split())

    def _insert(self, table: Table[Row], rows: Sequence[Row], replace: bool) -> None:
        stored = packed_rows(table, rows, self._compressor) if table.packed else plain_rows(table, rows)
        columns, values = with_checksums(table, rows, stored)
        self._run_many(sql.insertion(table, columns, replace), values)

    def _write(self, table: Table[Row], given: Iterable[Row], replace: bool) -> None:
        if rows := list(given):
            with self.transaction():
                (self._insert_and_index if table.is_tagged else self._insert)(table, rows, replace)

    def _insert_and_index(self, table: Table[Any], rows: Sequence[Any], replace: bool) -> None:
        # If several rows have the same key, `put` keeps the last and `add` the first.
        by_key = {getattr(row, table.key): row for row in (rows if replace else reversed(rows))}
        if replace:
            self.delete(table, OneOf(table.key, by_key))
        [(last_row,)] = self._run(f"SELECT coalesce(max(row), 0) FROM {table.name}")
        self._insert(table, list(by_key.values()) if replace else rows, replace=False)
        added = self.select(table, ("row", table.key), Compare("row", ">", last_row), order=["row"])
        self._run(sql.tagging(table), [sql.as_json({number: by_key[key].tags for number, key in added})])
        if table.has_words:
            worded = ((number, words) for number, key in added if (words := by_key[key].words))
            self._run_many(sql.indexing_words(table), worded)

    def find(
        self, table: Table[Row], *where: Condition, order: Sequence[str] = (), limit: int | None = None, skip: int = 0
    ) -> list[Row]:
        found = self.select(table, table.columns, *where, order=order, limit=limit, skip=skip)
        return list(starmap(table.row, found))

    def select(
        self,
        table: Table[Any],
        columns: Sequence[str],
        *where: Condition,
        order: Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
    ) -> list[tuple[Any, ...]]:
        stored, check = reading(table, tuple(columns))
        found = self._run(*sql.query(table, stored, where, order, limit, skip))
        if check:
            check(found)
        if stored[-1] == sql.PACKED:
            return unpacked(table, tuple(columns), found, self._compressor)
        return [row[: len(columns)] for row in found] if check else found

    def count(self, table: Table[Any], *where: Condition) -> int:
        return int(self._run(*sql.counting(table, where))[0][0])

    def add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        self._write(table, rows, replace=False)

    def put(self, table: Table[Row], rows: Iterable[Row]) -> None:
        self._write(table, rows, replace=True)

    def delete(self, table: Table[Any], *where: Condition) -> None:
        with self.transaction():
            if table.is_tagged:
                # The rows are found first, since the conditions may be on the tags that are about to go.
                row_numbers = [number for (number,) in self.select(table, ["row"], *where)]
                for numbers in batched(row_numbers, _UNINDEXED_AT_ONCE):
                    self._unindex(table, OneOf("row", numbers))
                where = (OneOf("row", row_numbers),)
            clause, parameters = sql.where_clause(table, where)
            self._run(f"DELETE FROM {table.name}{clause}", parameters)

    def _unindex(self, table: Table[Any], rows: OneOf) -> None:
        has_words = table.has_words
        found = self.select(table, ("row", "tags", "words") if has_words else ("row", "tags"), rows, order=["row"])
        self._run(sql.untagging(table), [sql.as_json({number: tags for number, tags, *_ in found})])
        if has_words:
            self._run_many(sql.forgetting_words(table), ((number, words) for number, _, words in found if words))

    def inspect(self, table: Table[Any]) -> Iterator[list[Inspected]]:
        return self._inspector.pages(table)

    def has_sound_indexes(self, table: Table[Any]) -> bool:
        return self._inspector.has_sound_indexes(table)

    def rebuild(self, table: Table[Any], without: Collection[Any]) -> None:
        with self.transaction():
            self._inspector.rebuild(table, without)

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
        if not self._db.in_transaction:
            self._run(sql.checkpointing(self._run("PRAGMA page_count")[0][0]))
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
            if self._lock.lock_counter == 1 and not self._db.in_transaction:
                self._give_back_free_pages()

    def _give_back_free_pages(self) -> None:
        """Shrinks the file if many pages are free, as after a large build. A few are tolerated, for the next write."""
        [(free, pages)] = self._run("SELECT * FROM pragma_freelist_count, pragma_page_count")
        if free > max(_FREE_PAGES_KEPT, pages // 100):
            try:
                # `execute` would stop after the first page.
                self._db.executescript("PRAGMA incremental_vacuum")
            except sqlite3.Error as error:
                raise self._explained(error) from error

    def drop(self) -> None:
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")
        delete_files(self.address.home, self.tenant)

    def close(self) -> None:
        self._db.close()
