"""`concelier sql`: runs a read-only DuckDB query on a tenant's tables."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import msgspec
import typer

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.render.output import console, json_array, say, table, text, warn, write_csv, write_json
from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.queries.tables.csv_text import csv_chunks
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import load_state

app = typer.Typer()

_MOST_SHOWN = 200
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class TableFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _rows(batches: Any) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _printable(result: Any) -> Any:
    """Fetches a DuckDB result as an Arrow table whose values can all be converted to Python's types.

    Python has no type for an interval of months, so intervals are cast to text. Python also has no type for a time
    past the year 9999, so a result that holds one is refused.
    """
    names, kinds = result.columns, list(map(str, result.types))
    columns = (f"#{place}" + "::VARCHAR" * (kind == "INTERVAL") for place, kind in enumerate(kinds, 1))
    answer = (result.project(", ".join(columns)) if "INTERVAL" in kinds else result).to_arrow_table()
    try:
        for column, kind in zip(answer.columns, kinds, strict=True):
            if "DATE" in kind or "TIMESTAMP" in kind:
                column.to_pylist()
    except (OverflowError, ValueError):
        raise UsageError("a date lies outside the years 1 to 9999; cast it to VARCHAR") from None
    return answer.rename_columns(names)


def _print_table(names: list[str], lines: Iterator[tuple[Any, ...]]) -> None:
    listing = table()
    for name in names:
        listing.add_column(text(name), overflow="fold")
    for line in islice(lines, _MOST_SHOWN):
        listing.add_row(*(text("" if value is None else value) for value in line))
    console().print(listing)
    if more := sum(1 for _ in lines):
        say(f"and {more:,} more rows, which --json and --format csv give")


@app.command()
def sql(
    query: Annotated[
        str,
        typer.Argument(
            help="One query in DuckDB's SQL. `SHOW TABLES` lists the tables, and `DESCRIBE linksets` lists a table's"
            " columns."
        ),
    ],
    form: Annotated[TableFormat, typer.Option("--format", help="The format of the result.")] = TableFormat.table,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Run a read-only SQL query on the tenant's tables."""
    from concelier_pipeline.queries.tables.sql import querying

    if as_json and form is TableFormat.csv:
        raise UsageError("standard output cannot be both --json and --format csv")
    with open_store(load_settings(), tenant) as store, store.snapshot():
        catalog = catalog_of(store, as_of)
        # The whole result is fetched before any of it is printed, so that an error in a late row leaves no partial
        # output.
        with progress_bar(), querying(catalog, query) as result:
            answer = _printable(result)
        for notice in notices_about(catalog, load_state(store)):
            warn(f"notice: {notice}")
    names, lines = answer.column_names, _rows(answer.to_batches(1000))
    if as_json or form is TableFormat.json:
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"two columns are named {repeated[0]!r}, and a JSON object can hold only one; use AS")
        write_json(json_array(_encode(dict(zip(names, line, strict=True))) for line in lines))
    elif form is TableFormat.csv:
        write_csv(sys.stdout.buffer, csv_chunks(names, lines))
    else:
        _print_table(names, lines)
