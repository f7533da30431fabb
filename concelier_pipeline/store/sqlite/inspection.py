"""Reads a table in spite of damaged rows, and rebuilds the table and its indexes."""

import sqlite3
from collections.abc import Collection, Iterator
from typing import Any

from concelier_pipeline.store.checksums import CHECKSUM, row_checksum
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import Inspected, Table
from concelier_pipeline.store.sqlite import sql
from concelier_pipeline.store.sqlite.compression import Compressor, Execute
from concelier_pipeline.store.sqlite.rows import unpacked

_PAGE = 200


class Inspector:
    def __init__(self, database: sqlite3.Connection, execute: Execute, compressor: Compressor) -> None:
        self._database, self._execute, self._compressor = database, execute, compressor

    def pages(self, table: Table[Any]) -> Iterator[list[Inspected]]:
        """Walks the table itself, in the order of its row numbers, so that it relies on no index."""
        stored = sql.stored_columns(table)
        statement = f"SELECT rowid, {sql.quoted(stored)} FROM {table.name} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
        after = -1
        while found := self._execute_tolerating_bad_text(statement, after):
            yield [self._inspected(table, place, dict(zip(stored, values, strict=True))) for place, *values in found]
            if found[-1][0] <= after:
                raise DamagedError(f"the table {table.name}")
            after = found[-1][0]

    def _execute_tolerating_bad_text(self, statement: str, after: int) -> list[tuple[Any, ...]]:
        self._database.text_factory = lambda data: data.decode(errors="replace")
        try:
            return self._execute(statement, [after])
        finally:
            self._database.text_factory = str

    def _inspected(self, table: Table[Any], place: int, values: dict[str, Any]) -> Inspected:
        checksum, damaged = row_checksum(table, packs=True), set[str]()
        if checksum and not checksum.holds([values[column] for column in checksum.columns], values[CHECKSUM]):
            damaged.update(checksum.columns)
        if table.packed:
            stored = tuple(values[column] for column in (*table.packed, sql.PACKED))
            try:
                values.update(
                    zip(table.packed, unpacked(table, table.packed, [stored], self._compressor)[0], strict=True)
                )
            except DamagedError:
                damaged.update(table.packed)
        return Inspected.of(table, place, values, damaged, has_checksum=values.get(CHECKSUM, 0) is not None)

    def has_sound_indexes(self, table: Table[Any]) -> bool:
        names = [table.name, *[f"{table.name}_tags"] * table.is_tagged, *[f"{table.name}_words"] * table.has_words]
        try:
            if any(self._execute(f"PRAGMA main.integrity_check({name})", ()) != [("ok",)] for name in names):
                return False
            return not table.is_tagged or self._has_every_tag(table)
        except DamagedError:
            return False

    def _has_every_tag(self, table: Table[Any]) -> bool:
        """Tells whether the tag index matches the rows. It compares sums of hashes, to hold neither side in memory."""
        of_rows = sum(
            hash((tag, found.place)) for page in self.pages(table) for found in page for tag in {*found.row.tags}
        )
        try:
            return of_rows == sum(map(hash, self._database.execute(f"SELECT tag, row FROM {table.name}_tags")))
        except sqlite3.DatabaseError:
            return False

    def rebuild(self, table: Table[Any], without: Collection[int]) -> None:
        """Copies the rows to a new table, since SQLite cannot delete a row whose index entry is damaged."""
        name, columns = table.name, sql.quoted(["row"] * table.is_tagged + sql.stored_columns(table))
        for statement in (
            *sql.dropping_indexes(table),
            f"ALTER TABLE {name} RENAME TO damaged",
            *sql.definition(table),
        ):
            self._execute(statement, ())
        kept = "rowid NOT IN (SELECT value FROM json_each(?))"
        copying = f"INSERT OR IGNORE INTO {name} ({columns}) SELECT {columns} FROM damaged NOT INDEXED WHERE {kept}"
        self._execute(copying, [sql.as_json(list(without))])
        self._execute("DROP TABLE damaged", ())
        for page in self.pages(table) if table.is_tagged else ():
            self._execute(sql.tagging(table), [sql.as_json({found.place: found.row.tags for found in page})])
            for found in page if table.has_words else ():
                if found.row.words:
                    self._execute(sql.indexing_words(table), [found.place, found.row.words])
