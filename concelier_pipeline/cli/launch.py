"""Runs one of the Dagster jobs on the persistent instance.

The steps execute in this process, or on Celery's workers if `celery_url` is set.
"""

import gc
import uuid
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.garbage import collect_garbage_rarely
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.observe.ingest import Request, starting_to_read
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.worker_pool import worker_scope
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from dagster import ExecuteInProcessResult, JobExecutionResult

    Result = ExecuteInProcessResult | JobExecutionResult

_INTERRUPTED = "the run was interrupted. Nothing stored is lost; run the same command again to finish it."


class Finished(NamedTuple):
    run_id: str
    # The report of each asset's stage, as JSON, by the asset's name.
    reports: dict[str, Any]
    # The messages of the checks that failed without blocking the run.
    faults: list[str]


def launch(
    settings: Settings,
    tenant: str,
    job: str,
    config: dict[str, Any],
    full: bool = False,
    large_input: Request | None = None,
) -> Finished:
    """Runs the job for the tenant, and raises ConcelierError with the cause if the run fails.

    `config` maps an asset's name to that asset's run configuration.
    """
    try:
        # Open the store first, to report a bad tenant name or store without waiting for Dagster to start.
        with worker_scope(), progress_bar(), open_store(settings, tenant, create=True) as store:
            run = Run(store, settings, str(uuid.uuid4()))
            with starting_to_read(run, large_input) if large_input else nullcontext():
                result = _execute(settings, tenant, job, config, full, run.id)
    except KeyboardInterrupt:
        raise ConcelierError(_INTERRUPTED) from None
    if not result.success:
        raise ConcelierError(*_failure_cause(result).split("\n"))
    materializations = (event.materialization for event in result.get_asset_materialization_events())
    reports = {
        materialization.asset_key.to_user_string(): materialization.metadata["report"].value
        for materialization in materializations
    }
    failed = (check for check in result.get_asset_check_evaluations() if "message" in check.metadata)
    return Finished(result.run_id, reports, [str(check.metadata["message"].value) for check in failed])


def _execute(settings: Settings, tenant: str, job: str, config: dict[str, Any], full: bool, run_id: str) -> "Result":
    # Garbage collection would slow down the import of Dagster, and find nothing.
    gc.disable()
    from concelier_pipeline.definitions import defs
    from concelier_pipeline.defs.instance.killed_runs import LAUNCH_TAG, holding_run_lock
    from concelier_pipeline.defs.instance.opening import explaining_history_faults, open_instance
    from concelier_pipeline.defs.instance.pruning import prune_history
    from concelier_pipeline.defs.names import Names
    from concelier_pipeline.defs.no_feeds import nothing_to_fetch
    from concelier_pipeline.defs.resources import FULL_TAG, TENANTS

    if settings.celery_url:
        from concelier_pipeline.defs.scale.launching import execute_on_workers, require_workers

        require_workers(settings, config)
    run_config = {
        "ops": {asset: {"config": values} for asset, values in config.items()},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    tags = {FULL_TAG: "true"} if full else {}
    with explaining_history_faults(settings), open_instance(settings) as instance, holding_run_lock(instance, run_id):
        prune_history(instance, settings)
        instance.add_dynamic_partitions(str(TENANTS.name), [tenant])
        for event in nothing_to_fetch(instance, settings, [tenant], Names().asset("feeds")) if job != "refresh" else ():
            instance.report_runless_asset_event(event)
        definition = defs.resolve_job_def(job)
        collect_garbage_rarely()
        gc.enable()
        if settings.celery_url:
            return execute_on_workers(
                instance, job, run_config, tags | {"dagster/partition": tenant, LAUNCH_TAG: run_id}
            )
        return definition.execute_in_process(
            run_config, instance, partition_key=tenant, raise_on_error=False, run_id=run_id, tags=tags
        )


def _failure_cause(result: "Result") -> str:
    if checks := [check for check in result.get_asset_check_evaluations() if check.blocking and not check.passed]:
        return "\n".join(
            str(check.metadata["message"].value if "message" in check.metadata else check.description)
            for check in checks
        )
    failures = [event.step_failure_data for event in result.all_events if event.is_step_failure]
    if any(failure.error and failure.error.cls_name == "DagsterExecutionInterruptedError" for failure in failures):
        return _INTERRUPTED
    causes = (
        failure.user_failure_data.description if failure.user_failure_data else failure.error_display_string
        for failure in failures
    )
    # Every shard may fail for the same cause, so repeated messages are dropped.
    return "\n".join(dict.fromkeys(filter(None, causes))) or _engine_fault(result) or _INTERRUPTED


def _engine_fault(result: "Result") -> str | None:
    """Returns the message of an error that failed the run but no step, such as a Celery broker that went away."""
    errors = (event.job_failure_data.error for event in result.all_events if event.is_job_failure)
    faults = (error for error in errors if error and error.cls_name != "DagsterExecutionInterruptedError")
    return next((error.message.partition("\nStack Trace:")[0].strip() for error in faults), None)
