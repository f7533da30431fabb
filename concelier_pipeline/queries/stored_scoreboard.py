"""Keeps the scoreboard for its readers, because building it reads the tenant's whole history."""

import threading

from cachetools import LRUCache, cached

from concelier_pipeline.queries.tables.frames import read_parquet
from concelier_pipeline.queries.tables.parquet import parquet_files, tables_version
from concelier_pipeline.queries.tables.scoreboard import ScoreboardLine, scoreboard_lines
from concelier_pipeline.snapshot.catalog import Catalog

_MOST_PAST_SCOREBOARDS = 64


def stored_scoreboard(catalog: Catalog) -> list[ScoreboardLine]:
    """Call this inside `store.snapshot()`."""
    if catalog.moment:
        return _past_scoreboard(catalog)
    return [ScoreboardLine(*line) for line in read_parquet(parquet_files(catalog, ["scoreboard"])["scoreboard"])]


@cached(
    LRUCache(_MOST_PAST_SCOREBOARDS),
    key=lambda catalog: (catalog.store.address, tables_version(catalog)),
    lock=threading.Lock(),
)
def _past_scoreboard(catalog: Catalog) -> list[ScoreboardLine]:
    """Keeps the result in memory. Files for the dates that visitors try would push today's tables out."""
    return list(scoreboard_lines(catalog))
