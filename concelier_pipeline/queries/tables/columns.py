"""What a tidy table is. Frames, Parquet and CSV all take their columns' names and types from it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from concelier_pipeline.snapshot.catalog import Catalog

Words = tuple[str, ...]
# By name, each column's type: `str`, `bool`, `int`, `float`, any of those or None, `Words`, `Time` or `Band`.
Columns = dict[str, Any]
# The values in the order of the columns.
Line = tuple[Any, ...]


class Tidy(NamedTuple):
    columns: Columns
    lines: Callable[[Catalog], Iterable[Line]]


def columns_of(line: type) -> Columns:
    """For a NamedTuple or a Struct."""
    return dict(line.__annotations__)
