"""Detects runs whose process was killed, and marks them as failed.

Dagster would otherwise believe that such a run is still going, and would never start the tenant's next run. A run that
the command line starts holds a lock file while it lives, so a lock file that nobody holds belongs to a killed run.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]
UNFINISHED = [dg.DagsterRunStatus.QUEUED, *UNDER_WAY]
# On Celery, Dagster chooses the run's id itself. This tag then links the run to the name of its lock file.
LAUNCH_TAG = "concelier/launch"


def _folder(instance: dg.DagsterInstance) -> Path:
    return Path(instance.root_directory, "live")


def _guard(instance: dg.DagsterInstance) -> FileLock:
    """Returns the lock that guards the folder of lock files.

    Without it, a lock file that has been created but not yet locked would be mistaken for a killed run's.
    """
    return FileLock(_folder(instance).with_suffix(".lock"))


def mark_run_failed(instance: dg.DagsterInstance, run: dg.DagsterRun | None) -> None:
    if run and not run.is_finished:
        instance.report_run_failed(
            run, "Its process was stopped. Nothing stored is lost; the next run goes on from it."
        )


@contextmanager
def holding_run_lock(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Marks a run as alive by holding a file lock, which the system releases as soon as this process dies."""
    path = _folder(instance) / run_id
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as held:
        with _guard(instance):
            held.enter_context(FileLock(path))
        yield
        # After an exception the file stays, since the run may be left unfinished.
        with _guard(instance):
            path.unlink()


def close_killed_runs(instance: dg.DagsterInstance) -> None:
    """Marks as failed the killed runs that the command line started. Another project's Dagster has no such runs."""
    if not _folder(instance).exists():
        return
    with _guard(instance):
        for path in list(_folder(instance).glob("*")):
            with suppress(Timeout), FileLock(path, timeout=0):
                tagged = instance.get_runs(dg.RunsFilter(tags={LAUNCH_TAG: path.name}))
                mark_run_failed(instance, tagged[0] if tagged else instance.get_run_by_id(path.name))
                path.unlink()
