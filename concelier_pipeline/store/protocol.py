"""All that a database has to offer: keyed rows, a few filters, transactions and a write lease.

The rules about advisories are written once, on top of this protocol, and so are the same on every database.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar, get_args, get_origin, get_type_hints

from msgspec import Struct
from msgspec.structs import fields

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.model.progress import waiting_aloud

FORMAT_VERSION = 6
PAGE_SIZE = 1000

Row = TypeVar("Row", bound=Struct)


class NewerFormatError(StoreError):
    def __init__(self, place: str, version: int) -> None:
        super().__init__(
            f"{place} was written by a newer release (store format {version}; this one reads {FORMAT_VERSION}). "
            "Upgrade concelier-pipeline. Nothing was changed."
        )


@dataclass(frozen=True, eq=False)
class Table(Generic[Row]):
    """A row's first field is its key. A last field named `tags` holds several strings, each of them indexed.

    A table with tags may also have a field `words`, which gets the database's text index.
    """

    name: str
    row: type[Row]
    indexes: tuple[tuple[str, ...], ...] = ()
    # Two or more columns that no query compares or sorts by. A database that does not compress its files stores them
    # as one compressed value, in this order, so a new column goes last. `tags` and `words` must be among them.
    packed: tuple[str, ...] = ()
    # The columns that hold a value from `packing.compress`, which has a checksum of its own.
    compressed: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.row.__struct_fields__

    @property
    def key(self) -> str:
        return self.columns[0]

    @property
    def is_tagged(self) -> bool:
        return self.columns[-1] == "tags"

    @property
    def has_words(self) -> bool:
        return "words" in self.columns

    @property
    def defaults(self) -> dict[str, Any]:
        """By column, what it holds in rows that were stored before the column existed."""
        return {field.name: field.default for field in fields(self.row) if not field.required and field.name != "tags"}


class OneOf(NamedTuple):
    """The column has one of these values; for `tags`, the row has one of these tags."""

    column: str
    values: Collection[str] | Collection[int]


class NoneOf(NamedTuple):
    """The column, which is not `tags`, has none of these values."""

    column: str
    values: Collection[str]


class Compare(NamedTuple):
    column: str
    operator: Literal[">", ">=", "<", "<="]
    value: str | float


class HasWords(NamedTuple):
    """The row's `words`, which have a space between them, include all of these. They hold only letters and digits."""

    words: Collection[str]
    # So many rows have them that to fill a page it is quicker to test each row than to ask the text index.
    are_common: bool = False
    column: str = "words"


Condition = OneOf | NoneOf | Compare | HasWords


class Inspected(NamedTuple):
    """A stored row, as far as it could be read."""

    # It tells the store which row this is, even if the key is damaged.
    place: Any
    row: Any
    # The columns that may be wrong. One that could not be read at all is empty.
    damaged: frozenset[str]
    has_checksum: bool

    @classmethod
    def of(cls, table: Table[Any], place: Any, values: dict[str, Any], damaged: set[str], has_checksum: bool) -> Self:
        """Replaces each value that has the wrong type with an empty one, and counts it as damaged."""
        wrong = {column: kinds[0]() for column, kinds in _kinds(table) if not isinstance(values[column], kinds)}
        row = table.row(*(wrong.get(column, values[column]) for column in table.columns))
        return cls(place, row, frozenset(damaged).union(wrong), has_checksum)


@cache
def _kinds(table: Table[Any]) -> list[tuple[str, tuple[type, ...]]]:
    def kinds(hint: Any) -> tuple[type, ...]:
        if isinstance(hint, UnionType):
            return tuple(kind for option in get_args(hint) for kind in kinds(option))
        return (str,) if get_origin(hint) is Literal else (float, int) if hint is float else (get_origin(hint) or hint,)

    return [(column, kinds(hint)) for column, hint in get_type_hints(table.row).items()]


class StoreAddress(NamedTuple):
    """Enough for another process to open the same store."""

    home: Path
    url: str | None
    tenant: str

    def __repr__(self) -> str:
        # The URL may hold a password.
        return f"Address(home={self.home}, tenant={self.tenant})"


class Store(Protocol):
    """One tenant's data, for use by one thread at a time.

    Conditions must all hold. `order` names columns, with `-` for descending; text sorts by code point and None first.
    A query raises DamagedError rather than return a value that fails its checksum.
    """

    address: StoreAddress
    tenant: str
    # Below FORMAT_VERSION until it is migrated. Until then, only `extend_tables` may be called.
    format_version: int

    def find(
        self, table: Table[Row], *where: Condition, order: Sequence[str] = (), limit: int | None = None, skip: int = 0
    ) -> list[Row]: ...

    def select(
        self,
        table: Table[Any],
        columns: Sequence[str],
        *where: Condition,
        order: Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
    ) -> list[tuple[Any, ...]]:
        """Like `find`, but only these columns, which may not include `tags`."""

    def count(self, table: Table[Any], *where: Condition) -> int: ...

    def add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        """Insert the rows whose keys are new, and leave the others as they are."""

    def put(self, table: Table[Row], rows: Iterable[Row]) -> None:
        """Insert or replace."""

    def delete(self, table: Table[Any], *where: Condition) -> None: ...

    def inspect(self, table: Table[Any]) -> Iterator[list[Inspected]]:
        """Yields every row, damaged or not, a page at a time and in no fixed order."""

    def has_sound_indexes(self, table: Table[Any]) -> bool: ...

    def rebuild(self, table: Table[Any], without: Collection[Any]) -> None:
        """Deletes the rows at these places, as `inspect` gave them, and builds the table's indexes again."""

    def transaction(self, wait: bool = True) -> AbstractContextManager[None]:
        """All or nothing. Without `wait`, raises BusyError rather than queue behind another writer."""

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads inside see one moment, and wait for no writer."""

    def lease(self, wait_seconds: float) -> AbstractContextManager[None]:
        """The tenant's write lease. Its holder may take it again; a killed process cannot keep it."""

    def extend_tables(self) -> None:
        """Adds the tables, columns and indexes that the store lacks. It can be done twice."""

    def mark_migrated(self) -> None:
        """Records FORMAT_VERSION, after which older releases refuse the tenant."""

    def drop(self) -> None:
        """Deletes the tenant, for the holder of its lease. If it is killed, it can be done again."""

    def close(self) -> None: ...


def write_lease(store: Store, wait_seconds: float) -> AbstractContextManager[None]:
    return waiting_aloud(store.lease, wait_seconds, f"another run, which is writing to tenant {store.tenant!r}")


def get(store: Store, table: Table[Row], keys: Collection[Any]) -> dict[Any, Row]:
    column = table.key
    return {getattr(row, column): row for row in store.find(table, OneOf(column, keys))}


def get_one(store: Store, table: Table[Row], key: Any) -> Row | None:
    found = store.find(table, OneOf(table.key, (key,)))
    return found[0] if found else None


def highest_key(store: Store, table: Table[Any]) -> int:
    """Returns the last number of a log, or 0 if it is empty."""
    return next((key for (key,) in store.select(table, [table.key], order=[f"-{table.key}"], limit=1)), 0)


def starting_with(column: str, prefix: str) -> tuple[Compare, Compare]:
    return Compare(column, ">=", prefix), Compare(column, "<", prefix[:-1] + chr(ord(prefix[-1]) + 1))


def _resumed(where: Sequence[Condition], column: str, last: Any) -> list[Condition]:
    # The old lower bound must go: given two, a database may seek to the wrong one and read every page again.
    kept = [c for c in where if not (isinstance(c, Compare) and c.column == column and c.operator in (">", ">="))]
    return [*kept, Compare(column, ">", last)]


def pages(store: Store, table: Table[Row], *where: Condition, size: int = PAGE_SIZE) -> Iterator[list[Row]]:
    """Every matching row in key order, a page at a time. The caller may write between pages."""
    conditions = list(where)
    while page := store.find(table, *conditions, order=[table.key], limit=size):
        yield page
        conditions = _resumed(where, table.key, getattr(page[-1], table.key))


def column_pages(
    store: Store, table: Table[Any], columns: Sequence[str], *where: Condition, size: int = PAGE_SIZE
) -> Iterator[list[tuple[Any, ...]]]:
    """Like `pages`, but only these columns, in the order of the first. That one must be indexed.

    Where it is not unique, each of its values still comes at least once.
    """
    conditions = list(where)
    while page := store.select(table, columns, *conditions, order=columns[:1], limit=size):
        yield page
        conditions = _resumed(where, columns[0], page[-1][0])


def key_pages(store: Store, table: Table[Any], *where: Condition, size: int = PAGE_SIZE) -> Iterator[list[Any]]:
    for page in column_pages(store, table, [table.key], *where, size=size):
        yield [key for (key,) in page]
