"""Defines a tidy table. Frames, Parquet and CSV all take the names and types of their columns from this definition."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from concelier_pipeline.snapshot.catalog import Catalog

Words = tuple[str, ...]
# By name, each column's type: `str`, `bool`, `int`, `float`, any of those or None, `Words`, `Time` or `Band`.
Columns = dict[str, Any]
# One row of a table: its values in the order of the columns.
Line = tuple[Any, ...]


class Tidy(NamedTuple):
    columns: Columns
    lines: Callable[[Catalog], Iterable[Line]]


def columns_of(line: type) -> Columns:
    """Returns the columns of a table whose rows are of this NamedTuple or Struct."""
    return dict(line.__annotations__)


def without_column(table: Tidy, name: str) -> Tidy:
    place = list(table.columns).index(name)
    return Tidy(
        {column: kind for column, kind in table.columns.items() if column != name},
        lambda catalog: ((*line[:place], *line[place + 1 :]) for line in table.lines(catalog)),
    )
