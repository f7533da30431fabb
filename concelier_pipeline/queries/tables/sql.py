"""Runs SQL over the Parquet tables, with DuckDB. A query can read those tables, and can reach nothing else."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.shapes import is_band
from concelier_pipeline.queries.tables.band_order import relation_with_ordered_bands
from concelier_pipeline.queries.tables.frames import arrow_schema
from concelier_pipeline.queries.tables.parquet import parquet_files
from concelier_pipeline.queries.tables.query_trees import table_words
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.snapshot.catalog import Catalog

_SETTINGS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_LOCKS = (
    "SET TimeZone = 'UTC'",
    "SET python_enable_replacements = false",
    "SET enable_progress_bar = false",
    "SET enable_external_access = false",
    "SET lock_configuration = true",
)


@contextmanager
def querying(catalog: Catalog, query: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """Yields the query's result, which must be fetched inside the `with` block.

    Parquet files are written only for the tables that the query names.
    """
    try:
        with TemporaryDirectory() as spill, duckdb.connect(config={**_SETTINGS, "temp_directory": spill}) as database:
            _check_reads_only(database, query)
            named = table_words(database, query)
            files = parquet_files(catalog, [name for name in TABLES if name in named])
            _define_tables(database, files)
            # DuckDB treats a path as a glob pattern, and needs permission for both the pattern and the file.
            paths = [path for file in files.values() for path in (str(file), glob.escape(str(file)))]
            database.execute("SET allowed_paths = ?", [paths])
            for statement in _LOCKS:
                database.execute(statement)
            yield relation_with_ordered_bands(database, query, files)
    except duckdb.Error as error:
        tables = [f"The tables are: {', '.join(TABLES)}"] * ("Table with name" in str(error))
        raise UsageError(*str(error).splitlines(), *tables) from None


def _check_reads_only(database: duckdb.DuckDBPyConnection, query: str) -> None:
    """Raises UsageError unless the query is a single statement that only reads.

    A statement's type does not always tell, since a PIVOT is not of type SELECT. But only a statement that reads can
    be parsed as a subquery.
    """
    if len(statements := database.extract_statements(query)) != 1:
        raise UsageError("give one SQL query")
    if statements[0].type != duckdb.StatementType.SELECT:
        try:
            database.extract_statements(f"FROM (\n{statements[0].query.rstrip().rstrip(';')}\n)")
        except duckdb.ParserException:
            raise UsageError("SQL is read-only: use SELECT, PIVOT, DESCRIBE, SUMMARIZE or SHOW") from None


def _define_tables(database: duckdb.DuckDBPyConnection, files: Mapping[str, Path]) -> None:
    database.execute(f"CREATE TYPE band AS ENUM {BANDS}")
    for name, table in TABLES.items():
        if name in files:
            typed = (
                f'"{column}"::band AS "{column}"' if is_band(kind) else f'"{column}"'
                for column, kind in table.columns.items()
            )
            stored = database.read_parquet(glob.escape(str(files[name])), hive_partitioning=False)
            stored.project(", ".join(typed)).create_view(name)
        else:
            # This placeholder shows in SHOW TABLES. A query that computes the table's name gets an error from it, and
            # never an empty table.
            empty = database.from_arrow(arrow_schema(table.columns).empty_table())
            columns = ", ".join(
                f'NULL::{kind} AS "{column}"' for column, kind in zip(empty.columns, empty.types, strict=True)
            )
            database.execute(f"CREATE VIEW {name} AS SELECT {columns} WHERE error('spell out the name {name}')")
