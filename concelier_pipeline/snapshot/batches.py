"""Limits every batch of linksets by size, since the linksets of a kernel erratum take a megabyte each."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from concelier_pipeline.model.batches import by_size
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import LINKSETS, STAGED, LinksetRow

Item = TypeVar("Item")

# The limit applies to the uncompressed bodies. An ordinary page of linksets stays below it.
_MOST_BYTES = 4 << 20


def key_batches(store: Store, pages: Iterable[list[Item]], key_of: Callable[[Item], str] = str) -> Iterator[list[Item]]:
    """Splits each page of linkset keys, or of items that have a linkset key, by the sizes of the latest linksets."""
    for page in pages:
        keys = OneOf("key", list(map(key_of, page)))
        sizes = {key: size for table in (LINKSETS, STAGED) for key, size in store.select(table, ("key", "size"), keys)}
        yield from by_size(((item, sizes.get(key_of(item), 0)) for item in page), _MOST_BYTES)


def row_batches(rows: Iterable[LinksetRow]) -> Iterator[list[LinksetRow]]:
    """Splits rows into batches by size. It serves linksets that are being built, whose sizes are not stored yet."""
    return by_size(((row, row.size) for row in rows), _MOST_BYTES)
