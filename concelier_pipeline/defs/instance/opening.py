"""Opens the product's own Dagster instance, which is kept in the home folder."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

import dagster as dg
import sqlalchemy
from filelock import FileLock

from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.files import atomic_write, make_folder
from concelier_pipeline.settings import Settings

# Capturing a step's output would take the terminal away from the progress bar.
_NO_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}
_DATABASE_FOLDERS = ("history", "schedules")


def dagster_home(settings: Settings) -> Path:
    return settings.home / ("dagster-celery" if settings.celery_url else "dagster")


@contextmanager
def explaining_history_faults(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (sqlalchemy.exc.DatabaseError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        if settings.celery_url:
            raise ConcelierError(f"PostgreSQL, which holds Dagster's history: {cause}") from None
        raise ConcelierError(
            f"Dagster's history in {dagster_home(settings)} is unusable: {cause}. If the disk is full, free some space "
            "and run again; nothing stored is lost. The history has no advisories, and may be deleted."
        ) from None


def open_instance(settings: Settings) -> dg.DagsterInstance:
    if settings.celery_url:
        from concelier_pipeline.defs.scale.servers import reach_postgres

        reach_postgres(settings)
    folder = dagster_home(settings)
    make_folder(settings.home, folder)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    # Without the lock, two first runs that start together would both create Dagster's tables.
    with FileLock(folder / "setup.lock"):
        _copy_settings("scale/dagster.yaml" if settings.celery_url else "dagster.yaml", folder / "dagster.yaml")
        # Dagster never finishes setting up a database that a killed process began, so a marker file records that
        # the setup is under way. A half-made database holds no run yet, and can safely be deleted.
        unfinished = folder / "unfinished"
        databases = [folder / name for name in _DATABASE_FOLDERS if (folder / name).exists()]
        if unfinished.exists():
            for database in databases:
                shutil.rmtree(database)
        elif not databases:
            unfinished.touch()
        with explaining_history_faults(settings):
            instance = dg.DagsterInstance.local_temp(str(folder), overrides=_NO_CAPTURE)
            # Dagster opens its databases only when they are first used.
            instance.get_runs(limit=1)
        unfinished.unlink(missing_ok=True)
    return instance


def erase_free_pages(settings: Settings) -> None:
    """Rewrites the SQLite files that runs share, since SQLite leaves a deleted row's bytes in its file."""
    for name in ("history/runs.db", "history/runs/index.db", "history/runs/.db", "schedules/schedules.db"):
        if (file := dagster_home(settings) / name).exists():
            with closing(sqlite3.connect(file, timeout=60)) as database:
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


def _copy_settings(shipped: str, config: Path) -> None:
    if not config.exists():
        with atomic_write(config) as copy:
            copy.write(files("concelier_pipeline.defs").joinpath(shipped).read_bytes())
