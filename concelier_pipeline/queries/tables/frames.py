"""Tidy tables as Arrow batches, and from those as Parquet or pandas frames."""

from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.queries.tables.columns import Band, Columns, Line, Time, Words

if TYPE_CHECKING:
    import pandas as pd

# Also the size of a Parquet row group.
_LINES_AT_ONCE = 20_000

_ARROW_TYPES: dict[Any, Any] = {
    str: pa.string(),
    str | None: pa.string(),
    Band: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    int | None: pa.int64(),
    float: pa.float64(),
    float | None: pa.float64(),
    # Nanoseconds would not reach the years that some records give.
    Time: pa.timestamp("us", tz="UTC"),
    Words: pa.list_(pa.string()),
}


def _schema(columns: Columns) -> Any:
    return pa.schema((name, _ARROW_TYPES[kind]) for name, kind in columns.__annotations__.items())


def _batches(schema: Any, lines: Iterable[Line]) -> Iterator[Any]:
    for batch in batched(lines, _LINES_AT_ONCE):
        arrays = [
            pa.array(values, pa.string()).cast(kind) if pa.types.is_timestamp(kind) else pa.array(values, kind)
            for values, kind in zip(zip(*batch, strict=True), schema.types, strict=True)
        ]
        yield pa.record_batch(arrays, schema=schema)


def write_parquet(out: IO[bytes], columns: Columns, lines: Iterable[Line]) -> None:
    from pyarrow.parquet import ParquetWriter

    schema = _schema(columns)
    with ParquetWriter(out, schema, compression="zstd") as writer:
        for batch in _batches(schema, lines):
            writer.write_batch(batch)


def frame(columns: Columns, lines: Iterable[Line]) -> "pd.DataFrame":
    """Its dtypes come from the columns alone, never from the values that happen to be there."""
    import pandas as pd

    schema = _schema(columns)
    table = pa.Table.from_batches(_batches(schema, lines), schema)
    made: pd.DataFrame = table.to_pandas(types_mapper={pa.string(): pd.StringDtype()}.get)
    for name, kind in columns.__annotations__.items():
        if kind == Words:
            # Arrow would give NumPy arrays, which cannot be tested for truth or compared as a whole.
            made[name] = pd.Series(table[name].to_pylist(), dtype=object)
        elif kind == Band:
            made[name] = made[name].astype(pd.CategoricalDtype(list(BANDS), ordered=True))
        elif kind == int | None:
            made[name] = made[name].astype("Int64")
    return made
