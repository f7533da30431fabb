"""Converts tidy tables to Arrow batches, and those batches to Parquet or pandas frames."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
from msgspec import inspect

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.shapes import is_band, is_time
from concelier_pipeline.model.times import format_time
from concelier_pipeline.queries.tables.columns import Columns, Line

if TYPE_CHECKING:
    import pandas as pd

# This is also the size of a Parquet row group.
_LINES_AT_ONCE = 5_000

_ARROW_TYPES = {
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.BoolType: pa.bool_(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.VarTupleType: pa.list_(pa.string()),
}
# pandas needs these dtypes for a column that may lack a value.
_NULLABLE: dict[Any, Any] = {pa.int64(): "Int64", pa.bool_(): "boolean"}


def _field(name: str, kind: Any) -> tuple[Any, bool]:
    """Returns the column's Arrow type, and whether a value may be None."""
    info = inspect.type_info(kind)
    info = info.type if isinstance(info, inspect.Metadata) else info
    options = info.types if isinstance(info, inspect.UnionType) else (info,)
    plain = [option for option in options if not isinstance(option, inspect.NoneType)]
    if len(plain) != 1 or type(plain[0]) not in _ARROW_TYPES:
        raise TypeError(f"the column {name} must be text, a number, a truth value or a tuple of texts")
    # Nanoseconds would not reach the years that some records give.
    return pa.timestamp("us", tz="UTC") if is_time(kind) else _ARROW_TYPES[type(plain[0])], len(plain) < len(options)


def arrow_schema(columns: Columns) -> Any:
    return pa.schema((name, _field(name, kind)[0]) for name, kind in columns.items())


def _batches(schema: Any, lines: Iterable[Line]) -> Iterator[Any]:
    for batch in batched(lines, _LINES_AT_ONCE):
        arrays = [
            pa.array(values, pa.string()).cast(kind) if pa.types.is_timestamp(kind) else pa.array(values, kind)
            for values, kind in zip(zip(*batch, strict=True), schema.types, strict=True)
        ]
        yield pa.record_batch(arrays, schema=schema)


def write_parquet(out: IO[bytes], columns: Columns, lines: Iterable[Line]) -> None:
    from pyarrow.parquet import ParquetWriter

    schema = arrow_schema(columns)
    with ParquetWriter(out, schema, compression="zstd") as writer:
        for batch in _batches(schema, lines):
            writer.write_batch(batch)


def read_parquet(file: Path) -> list[Line]:
    """Returns the lines that `write_parquet` wrote, for a table that has no column of several texts."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(file) as parquet:
        rows = parquet.read().to_pylist()
    return [tuple(format_time(cell) if isinstance(cell, datetime) else cell for cell in row.values()) for row in rows]


def frame(columns: Columns, lines: Iterable[Line]) -> "pd.DataFrame":
    """Returns the lines as a frame. The dtypes come from `columns` alone, and never from the values."""
    import pandas as pd

    schema = arrow_schema(columns)
    table = pa.Table.from_batches(_batches(schema, lines), schema)
    made: pd.DataFrame = table.to_pandas(types_mapper={pa.string(): pd.StringDtype()}.get)
    for name, kind in columns.items():
        arrow_type, nullable = _field(name, kind)
        if pa.types.is_list(arrow_type):
            # Arrow would give NumPy arrays, which cannot be tested for truth or compared as a whole.
            made[name] = pd.Series(table[name].to_pylist(), dtype=object)
        elif is_band(kind):
            made[name] = made[name].astype(pd.CategoricalDtype(list(BANDS), ordered=True))
        elif nullable and arrow_type in _NULLABLE:
            made[name] = made[name].astype(_NULLABLE[arrow_type])
    return made
