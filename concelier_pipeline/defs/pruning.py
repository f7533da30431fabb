"""Dagster's history of runs, which would otherwise grow for ever. What the runs did is in the tenants' own logs."""

import shutil
from datetime import UTC, datetime, timedelta

import dagster as dg

from concelier_pipeline.defs.instance import dagster_home, explaining_history_faults, open_instance
from concelier_pipeline.defs.resources import TENANTS
from concelier_pipeline.settings import Settings

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
# So that a long backlog holds up no command. Each call still removes far more than have been added since the last.
_MOST_AT_ONCE = 50


def prune_history(instance: dg.DagsterInstance, settings: Settings) -> None:
    """For the product's own instance alone."""
    too_old = datetime.now(UTC) - timedelta(days=settings.dagster_history_days)
    for run_id in instance.get_run_ids(dg.RunsFilter(statuses=_FINISHED, updated_before=too_old), limit=_MOST_AT_ONCE):
        _delete_run(instance, settings, run_id)


def forget_tenant(settings: Settings, tenant: str) -> None:
    """Removes its finished runs, and its partition, with which a backfill would make it again."""
    if not (settings.celery_url or dagster_home(settings).exists()):
        return
    with explaining_history_faults(settings), open_instance(settings) as instance:
        instance.delete_dynamic_partition(str(TENANTS.name), tenant)
        for run_id in instance.get_run_ids(dg.RunsFilter(statuses=_FINISHED, tags={"dagster/partition": tenant})):
            _delete_run(instance, settings, run_id)


def _delete_run(instance: dg.DagsterInstance, settings: Settings, run_id: str) -> None:
    instance.delete_run(run_id)
    # Dagster empties a run's own database, but leaves the file at its full size.
    for file in (dagster_home(settings) / "history/runs").glob(f"{run_id}.db*"):
        file.unlink(missing_ok=True)
    # What its steps printed, if the daemon launched it.
    shutil.rmtree(dagster_home(settings) / "storage" / run_id, ignore_errors=True)
