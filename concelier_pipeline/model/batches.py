"""Splits items into batches, by count or by size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

_SPAN = 2000


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Works like `itertools.batched`, which Python 3.11 lacks, but yields lists."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def cursor_spans(after: int, through: int) -> list[range]:
    """Splits the cursors of a log, from just above `after` up to and including `through`, into batches."""
    return [range(start, min(start + _SPAN, through + 1)) for start in range(after + 1, through + 1, _SPAN)]


def by_size(sized: Iterable[tuple[Item, int]], most: int) -> Iterator[list[Item]]:
    """Yields batches of items. A batch ends as soon as its items' sizes add up to at least `most` bytes."""
    batch: list[Item] = []
    total = 0
    for item, size in sized:
        batch.append(item)
        total += size
        if total >= most:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
