"""Reads the scoreboard from its Parquet file, which is written once for each state of the tenant."""

from concelier_pipeline.queries.tables.frames import read_parquet
from concelier_pipeline.queries.tables.parquet import parquet_files
from concelier_pipeline.queries.tables.scoreboard import ScoreboardLine
from concelier_pipeline.snapshot.catalog import Catalog


def stored_scoreboard(catalog: Catalog) -> list[ScoreboardLine]:
    """Call this inside `store.snapshot()`."""
    return [ScoreboardLine(*line) for line in read_parquet(parquet_files(catalog, ["scoreboard"])["scoreboard"])]
