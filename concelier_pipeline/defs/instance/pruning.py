"""Prunes Dagster's history of runs, which would otherwise grow for ever.

No data is lost by this: what the runs did is recorded in each tenant's own logs.
"""

import shutil
from datetime import UTC, datetime, timedelta
from itertools import islice

import dagster as dg

from concelier_pipeline.defs.instance.opening import dagster_home
from concelier_pipeline.defs.instance.own_runs import FINISHED, own_runs
from concelier_pipeline.settings import Settings

# The most runs that one call deletes, so that a long backlog does not delay a command. This is still far more runs
# than are added between two calls.
_MOST_AT_ONCE = 50


def prune_history(instance: dg.DagsterInstance, settings: Settings) -> None:
    """Deletes our finished runs that are older than `dagster_history_days`."""
    too_old = datetime.now(UTC) - timedelta(days=settings.dagster_history_days)
    for run in islice(own_runs(instance, statuses=FINISHED, updated_before=too_old), _MOST_AT_ONCE):
        delete_run(instance, settings, run.run_id)


def delete_run(instance: dg.DagsterInstance, settings: Settings, run_id: str) -> None:
    # The run's own row goes last, so that whatever a killed process leaves can still be found.
    instance.event_log_storage.delete_events(run_id)
    # This folder holds what the run's steps printed, if the daemon launched the run.
    shutil.rmtree(dagster_home(settings) / "storage" / run_id, ignore_errors=True)
    # Dagster empties a run's own database, but leaves the file at its full size.
    for file in (dagster_home(settings) / "history/runs").glob(f"{run_id}.db*"):
        file.unlink(missing_ok=True)
    instance.run_storage.delete_run(run_id)
