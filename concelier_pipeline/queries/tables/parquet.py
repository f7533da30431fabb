"""Keeps a tenant's tables as Parquet files in the home. A file is written when first asked for, and then reused."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.files import atomic_write, make_folder
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.history.spans import history_ends
from concelier_pipeline.queries.repositories import repositories
from concelier_pipeline.queries.tables.frames import write_parquet
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.queries.watches.freshness import outdated_watches
from concelier_pipeline.queries.watches.progress import progress_made, watch_version
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import log_version
from concelier_pipeline.snapshot.epss import epss_day
from concelier_pipeline.snapshot.readiness import require_first_run_finished
from concelier_pipeline.store.protocol import Compare
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import WATCH_LOG

# Another process may still be reading a folder that was asked for this recently.
_IN_USE_SECONDS = 3600
_MOST_FOLDERS = 4


def tables_version(catalog: Catalog) -> str:
    """Returns a hash that changes whenever a table would change.

    That holds also for a store that was deleted and built again, since its publications have other times.
    """
    state = load_state(catalog.store)
    data = catalog.last_publication() if state.publications else None, exports.observed_through(catalog)
    unpublished = state.observation_sum if catalog.is_latest and state.revisions != catalog.revision else None
    readers = READER_VERSION, state.reader_version, RULES_VERSION
    columns = {name: list(table.columns) for name, table in TABLES.items()}
    past_changes = catalog.moment and catalog.store.count(WATCH_LOG, Compare("at", "<=", catalog.moment.at))
    outdated = None if catalog.moment else sorted(outdated_watches(catalog.store))
    watched = state.finding_events, progress_made(catalog.store), watch_version(catalog.store), past_changes, outdated
    joined = epss_day(catalog), log_version(catalog), watched, catalog.moment and exports.finding_events_by(catalog)
    histories = repositories(catalog.store), history_ends(catalog)
    return sha256_hex(canonical_json([data, unpublished, readers, columns, joined, histories]))[:16]


def parquet_files(catalog: Catalog, names: Iterable[str] = TABLES) -> dict[str, Path]:
    """Returns each table's file by name, and writes any that is missing. Call this inside `store.snapshot()`."""
    store = catalog.store
    require_first_run_finished(store, load_state(store))
    folder = store.address.home / "tables" / store.tenant / tables_version(catalog)
    make_folder(store.address.home, folder)
    os.utime(folder)
    _remove_others(folder)
    files = {name: folder / f"{name}.parquet" for name in names}
    for name, file in files.items():
        if not file.exists():
            report_progress(f"Writing the table {name}", 0)
            with atomic_write(file) as out:
                write_parquet(out, TABLES[name].columns, TABLES[name].lines(catalog))
    return files


def _remove_others(kept: Path) -> None:
    # Another process may be removing the same folders.
    with suppress(FileNotFoundError):
        others = sorted(((path.stat().st_mtime, path) for path in kept.parent.iterdir() if path != kept), reverse=True)
        for place, (used_at, folder) in enumerate(others, 1):
            if place >= _MOST_FOLDERS or used_at < time.time() - _IN_USE_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
