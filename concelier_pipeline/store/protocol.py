"""Defines all that a database has to offer: keyed rows, a few filters, transactions and a write lease.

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
from concelier_pipeline.model.progress import lock_with_notice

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
    """Describes a table.

    A row's first field is its key. A last field named `tags` holds several strings, each of them indexed.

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
        """Returns the value that each column has in rows that were stored before the column existed."""
        return {field.name: field.default for field in fields(self.row) if not field.required and field.name != "tags"}


class OneOf(NamedTuple):
    """Matches rows whose column has one of these values. For `tags`, it matches rows that have one of these tags."""

    column: str
    values: Collection[str] | Collection[int]


class NoneOf(NamedTuple):
    """Matches rows whose column has none of these values. The column may not be `tags`."""

    column: str
    values: Collection[str]


class Compare(NamedTuple):
    column: str
    operator: Literal[">", ">=", "<", "<="]
    value: str | float


class HasWords(NamedTuple):
    """Matches rows whose space-separated `words` include all of these words. A word has only letters and digits."""

    words: Collection[str]
    # True if so many rows have the words that testing each row fills a page sooner than asking the text index.
    are_common: bool = False
    column: str = "words"


Condition = OneOf | NoneOf | Compare | HasWords


class Inspected(NamedTuple):
    """Holds a stored row, as far as it could be read."""

    # The store's own address of the row, which identifies the row even if its key is damaged.
    place: Any
    row: Any
    # The columns that may be wrong. A column that could not be read at all has an empty value in `row`.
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
    """Holds what another process needs to open the same store."""

    home: Path
    url: str | None
    tenant: str

    def __repr__(self) -> str:
        # The URL may hold a password.
        return f"StoreAddress(home={self.home}, tenant={self.tenant})"


class Store(Protocol):
    """One tenant's data, for use by one thread at a time.

    Conditions must all hold. `order` names columns, with `-` for descending; text sorts by code point and None first.
    A query raises DamagedError rather than return a value that fails its checksum.
    """

    address: StoreAddress
    tenant: str
    # This is below FORMAT_VERSION until the store is migrated. Until then, only `extend_tables` may be called.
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
        """Works like `find`, but returns only these columns, which may not include `tags`."""

    def count(self, table: Table[Any], *where: Condition) -> int: ...

    def add(self, table: Table[Row], rows: Iterable[Row]) -> None:
        """Inserts the rows whose keys are new, and leaves the stored rows as they are."""

    def put(self, table: Table[Row], rows: Iterable[Row]) -> None:
        """Inserts the rows, and replaces any stored rows with the same keys."""

    def delete(self, table: Table[Any], *where: Condition) -> None: ...

    def inspect(self, table: Table[Any]) -> Iterator[list[Inspected]]:
        """Yields every row, damaged or not, a page at a time and in no fixed order."""

    def has_sound_indexes(self, table: Table[Any]) -> bool: ...

    def rebuild(self, table: Table[Any], without: Collection[Any]) -> None:
        """Deletes the rows at these places, as `inspect` gave them, and builds the table's indexes again."""

    def transaction(self, wait: bool = True) -> AbstractContextManager[None]:
        """Opens a transaction. Without `wait`, it raises BusyError rather than queue behind another writer."""

    def snapshot(self) -> AbstractContextManager[None]:
        """Makes all reads inside the block see one moment. The reads wait for no writer."""

    def lease(self, wait_seconds: float) -> AbstractContextManager[None]:
        """Takes the tenant's write lease. The holder may take it again, and a killed process cannot keep it."""

    def extend_tables(self) -> None:
        """Adds the tables, columns and indexes that the store lacks. It is safe to call twice."""

    def mark_migrated(self) -> None:
        """Records FORMAT_VERSION, after which older releases refuse the tenant."""

    def drop(self) -> None:
        """Deletes the tenant. The caller must hold the lease. A deletion that was killed can be run again."""

    def close(self) -> None: ...


def write_lease(store: Store, wait_seconds: float) -> AbstractContextManager[None]:
    return lock_with_notice(store.lease, wait_seconds, f"another run, which is writing to tenant {store.tenant!r}")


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
    # The old lower bound is dropped. Given two bounds, a database may seek to the lower and read every page again.
    kept = [c for c in where if not (isinstance(c, Compare) and c.column == column and c.operator in (">", ">="))]
    return [*kept, Compare(column, ">", last)]


def pages(store: Store, table: Table[Row], *where: Condition, size: int = PAGE_SIZE) -> Iterator[list[Row]]:
    """Yields every matching row in key order, a page at a time. The caller may write between pages."""
    conditions = list(where)
    while page := store.find(table, *conditions, order=[table.key], limit=size):
        yield page
        conditions = _resumed(where, table.key, getattr(page[-1], table.key))


def column_pages(
    store: Store, table: Table[Any], columns: Sequence[str], *where: Condition, size: int = PAGE_SIZE
) -> Iterator[list[tuple[Any, ...]]]:
    """Works like `pages`, but yields only these columns, sorted by the first column, which must be indexed.

    If the first column is not unique, rows may be skipped, but each of its values still comes at least once.
    """
    conditions = list(where)
    while page := store.select(table, columns, *conditions, order=columns[:1], limit=size):
        yield page
        conditions = _resumed(where, columns[0], page[-1][0])


def key_pages(store: Store, table: Table[Any], *where: Condition, size: int = PAGE_SIZE) -> Iterator[list[Any]]:
    for page in column_pages(store, table, [table.key], *where, size=size):
        yield [key for (key,) in page]
