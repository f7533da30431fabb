"""Runs one of the Dagster jobs in this process, on the persistent instance."""

from typing import Any, NamedTuple

from concelier_pipeline.cli.progress import progress_bar
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.workers import collect_garbage_rarely
from concelier_pipeline.store.opening import open_store


class Finished(NamedTuple):
    run_id: str
    # By asset, its stage's report as JSON.
    reports: dict[str, Any]


def launch(settings: Settings, tenant: str, job: str, config: dict[str, Any], full: bool = False) -> Finished:
    """`config` is by asset. Raises ConcelierError with the cause if the run fails."""
    # A bad tenant name or an unusable store is told before Dagster takes its time to start.
    with open_store(settings, tenant, create=True), progress_bar():
        collect_garbage_rarely()
        from concelier_pipeline.definitions import defs
        from concelier_pipeline.defs.instance import open_instance
        from concelier_pipeline.defs.resources import FULL_TAG, TENANTS

        with open_instance(settings) as instance:
            instance.add_dynamic_partitions(str(TENANTS.name), [tenant])
            result = defs.resolve_job_def(job).execute_in_process(
                instance=instance,
                partition_key=tenant,
                run_config={
                    "ops": {asset: {"config": values} for asset, values in config.items()},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
                tags={FULL_TAG: "true"} if full else {},
                raise_on_error=False,
            )
    if not result.success:
        checks = [c.description for c in result.get_asset_check_evaluations() if c.blocking and not c.passed]
        failures = [event.step_failure_data for event in result.all_events if event.is_step_failure]
        steps = [f.user_failure_data.description if f.user_failure_data else f.error_display_string for f in failures]
        causes = "\n".join(cause for cause in checks or steps if cause)
        raise ConcelierError(causes or "the run was interrupted. Nothing is lost; the next run finishes it.")
    materializations = (event.materialization for event in result.get_asset_materialization_events())
    return Finished(result.run_id, {m.asset_key.to_user_string(): m.metadata["report"].value for m in materializations})
