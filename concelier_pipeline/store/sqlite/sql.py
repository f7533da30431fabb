"""Turns tables and conditions into SQL. Names come only from `tables.py`, and every value is a bound parameter."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, get_args, get_type_hints

import msgspec

from concelier_pipeline.store.checksums import CHECKSUM, row_checksum
from concelier_pipeline.store.protocol import Compare, Condition, HasWords, NoneOf, OneOf, Table

# Larger pages hold rows a little more tightly, but in a large store each new id rewrites a whole page of each index.
FILE_SETTINGS = ("PRAGMA page_size = 8192", "PRAGMA auto_vacuum = INCREMENTAL", "PRAGMA journal_mode = WAL")
SETTINGS = (
    # An event that a broker has seen must not be undone by a power cut.
    "PRAGMA synchronous = FULL",
    "PRAGMA cache_size = -65536",
    "PRAGMA temp_store = MEMORY",
    "PRAGMA journal_size_limit = 1073741824",
    # Some builds of SQLite overwrite freed pages, which doubles the writes to every queue table.
    "PRAGMA secure_delete = OFF",
)

# The column that holds a table's packed values, and the function that searches the words among them.
PACKED, HAS_WORDS = "packed", "has_words"

# This query's parameter is a JSON object that maps each row number to the row's tags.
_TAGS_OF_ROWS = (
    "SELECT CAST(tag.value AS TEXT), CAST(one.key AS INTEGER) FROM json_each(?) AS one, json_each(one.value) AS tag"
)
_TYPES = {int: "INTEGER", float: "REAL", bytes: "BLOB"}


def checkpointing(pages: int) -> str:
    """Returns the statement that sets how long the write-ahead log may grow, for a store with this many pages.

    In a large store every batch changes pages all over the indexes. A longer log writes those pages back less often.
    """
    return f"PRAGMA wal_autocheckpoint = {min(max(pages // 8, 16_384), 65_536)}"


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def quoted(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def _types(table: Table[Any]) -> dict[str, str]:
    """Returns the SQL type of each stored column, starting with the key."""
    hints = get_type_hints(table.row) | ({PACKED: bytes} if table.packed else {})
    hints |= {CHECKSUM: int} if row_checksum(table, packs=True) else {}
    return {column: _TYPES.get((get_args(hint) or [hint])[0], "TEXT") for column, hint in hints.items()}


def stored_columns(table: Table[Any]) -> list[str]:
    return list(_types(table))


def _default(table: Table[Any], column: str) -> str:
    default = None if column in (PACKED, CHECKSUM) else table.defaults[column]
    return "NULL" if default is None else repr(default)


def definition(table: Table[Any], present: Collection[str] = ()) -> Iterator[str]:
    """Yields the statements that create the table, or that complete a table which has only the `present` columns."""
    name, types = table.name, _types(table)
    if not present:
        # Blobs go last, so that the other columns can be read without walking past them.
        rest = sorted(list(types)[1:], key=lambda column: types[column] == "BLOB")
        columns = [f'"{column}" {types[column]}' for column in rest]
        if table.is_tagged:
            # Tags refer to this row number. If it were left implicit, a VACUUM could change it.
            columns[:0] = ["row INTEGER PRIMARY KEY", f'"{table.key}" TEXT UNIQUE']
        else:
            columns.insert(0, f'"{table.key}" {types[table.key]} PRIMARY KEY')
        yield f"CREATE TABLE {name} ({', '.join(columns)})"
    for column in types if present else ():
        if column not in present:
            yield f'ALTER TABLE {name} ADD "{column}" {types[column]} DEFAULT {_default(table, column)}'
    for index in table.indexes:
        yield f"CREATE INDEX IF NOT EXISTS {name}_by_{index[0]} ON {name} ({quoted(index)})"
    if table.is_tagged:
        yield f"CREATE TABLE IF NOT EXISTS {name}_tags (tag TEXT, row INTEGER, PRIMARY KEY (tag, row)) WITHOUT ROWID"
    if table.has_words:
        # The words are already split and folded, and are neither ranked nor searched as phrases.
        options = "content='', tokenize=ascii, detail=none, columnsize=0"
        yield f"CREATE VIRTUAL TABLE IF NOT EXISTS {name}_words USING fts5(words, {options})"


def dropping_indexes(table: Table[Any]) -> Iterator[str]:
    yield from (f"DROP INDEX {table.name}_by_{index[0]}" for index in table.indexes)
    yield from (f"DROP TABLE IF EXISTS {table.name}_{kind}" for kind in ("tags", "words"))


@cache
def insertion(table: Table[Any], columns: tuple[str, ...], replace: bool) -> str:
    marks, on_conflict = ", ".join("?" * len(columns)), "REPLACE" if replace else "IGNORE"
    return f"INSERT OR {on_conflict} INTO {table.name} ({quoted(columns)}) VALUES ({marks})"


def tagging(table: Table[Any]) -> str:
    """Returns the statement that indexes rows' tags. It sorts the tags, so it touches each page of the index once."""
    return f"INSERT OR IGNORE INTO {table.name}_tags {_TAGS_OF_ROWS} ORDER BY 1"


def untagging(table: Table[Any]) -> str:
    return f"DELETE FROM {table.name}_tags WHERE (tag, row) IN ({_TAGS_OF_ROWS})"


def indexing_words(table: Table[Any]) -> str:
    return f"INSERT INTO {table.name}_words (rowid, words) VALUES (?, ?)"


def forgetting_words(table: Table[Any]) -> str:
    """Returns the statement that unindexes a row's words. It takes the words, since the index keeps no copy of them."""
    return f"INSERT INTO {table.name}_words ({table.name}_words, rowid, words) VALUES ('delete', ?, ?)"


def _all_of(condition: HasWords) -> str:
    return " ".join(f'"{word}"' for word in condition.words)


def _comparable(table: Table[Any], column: str) -> str:
    # A packed column is null in the table, so SQLite would answer that nothing matches.
    if column in table.packed:
        raise ValueError(f"{table.name}.{column} is packed, and cannot be compared or sorted by")
    return f'"{column}"'


def where_clause(table: Table[Any], where: Sequence[Condition], ordered: bool = False) -> tuple[str, list[Any]]:
    tests: list[str] = []
    parameters: list[Any] = []
    for condition in where:
        if isinstance(condition, HasWords) and condition.are_common:
            tests.append(f"{HAS_WORDS}(words, {PACKED}, ?)")
            parameters.append(" ".join(condition.words))
            continue
        if isinstance(condition, HasWords):
            index = f"{table.name}_words"
            # With a `+`, SQLite walks the order's index until the page is full, and does not read every match.
            tests.append(f"{'+' * ordered}row IN (SELECT rowid FROM {index} WHERE {index} MATCH ?)")
            parameters.append(_all_of(condition))
            continue
        if isinstance(condition, Compare):
            test = f"{condition.operator} ?"
            parameters.append(condition.value)
        elif len(condition.values) == 1 and isinstance(condition, OneOf):
            test = "= ?"
            parameters.extend(condition.values)
        else:
            test = "NOT " * isinstance(condition, NoneOf) + "IN (SELECT value FROM json_each(?))"
            parameters.append(as_json(list(condition.values)))
        if condition.column == "tags":
            tests.append(f"row IN (SELECT row FROM {table.name}_tags WHERE tag {test})")
        else:
            tests.append(f"{_comparable(table, condition.column)} {test}")
    return (" WHERE " + " AND ".join(tests) if tests else ""), parameters


def counting(table: Table[Any], where: Sequence[Condition]) -> tuple[str, list[Any]]:
    if len(where) == 1 and isinstance(where[0], HasWords):
        return f"SELECT count(*) FROM {table.name}_words(?)", [_all_of(where[0])]
    clause, parameters = where_clause(table, where)
    return f"SELECT count(*) FROM {table.name}{clause}", parameters


def query(
    table: Table[Any],
    columns: Sequence[str],
    where: Sequence[Condition],
    order: Sequence[str],
    limit: int | None,
    skip: int,
) -> tuple[str, list[Any]]:
    clause, parameters = where_clause(table, where, bool(order))
    statement = _selection(table, tuple(columns)) + clause
    if order:
        terms = (_comparable(table, by.removeprefix("-")) + " DESC" * by.startswith("-") for by in order)
        statement += " ORDER BY " + ", ".join(terms)
    if limit is not None or skip:
        statement += " LIMIT ? OFFSET ?"
        parameters += [-1 if limit is None else limit, skip]
    return statement, parameters


@cache
def _selection(table: Table[Any], columns: tuple[str, ...]) -> str:
    return f"SELECT {quoted(columns)} FROM {table.name}"
