"""Assembles the assets, checks, jobs, sensors and schedules into one `Definitions`."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from concelier_pipeline.defs import assets, delivery, feeds, frames, jobs, messages, schedules, sensors
from concelier_pipeline.defs.backfill import backfill_asset, backfill_job
from concelier_pipeline.defs.checks import feeds as feed_checks
from concelier_pipeline.defs.checks import gate as gate_checks
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.settings import Settings, load_settings


def build_definitions(
    home: Path | str | None = None, key_prefix: str | Sequence[str] | None = None, automation: bool = True
) -> dg.Definitions:
    """The pipeline's assets, checks, jobs and resources, to be merged with your own. It sets no default executor.

    `home` defaults as it does for the commands. `key_prefix` goes before the asset keys, and before the names of
    jobs, sensors and schedules. Without `automation` there are no sensors and no schedules.
    """
    settings = load_settings(home)
    names = Names((key_prefix,) if isinstance(key_prefix, str) and key_prefix else tuple(key_prefix or ()))
    executor = executor_for(settings)
    observations = assets.tenant_asset(names, settings, assets.observations)
    if settings.celery_url:
        from concelier_pipeline.defs.scale.observations import in_shards

        observations = in_shards(names, observations)
    later_assets = (
        assets.epss,
        assets.linksets,
        assets.linkset_cache,
        assets.findings,
        assets.emitted_events,
        assets.tables,
    )
    pipeline = dg.Definitions(
        assets=[
            feeds.feeds_asset(names),
            backfill_asset(names),
            observations,
            *(assets.tenant_asset(names, settings, asset) for asset in later_assets),
        ],
        asset_checks=[*feed_checks.checks(names), *gate_checks.checks(names), delivery.check(names)],
        jobs=[*jobs.asset_jobs(names, executor), backfill_job(names, executor), delivery.flush_job(names, executor)],
        resources={
            "concelier": Concelier(home=str(settings.home) if home else None),
            frames.IO_MANAGER: frames.io_manager(names),
        },
    )
    if not automation:
        return pipeline
    return dg.Definitions.merge(
        pipeline,
        dg.Definitions(
            sensors=[
                *sensors.sensors(names),
                feed_checks.freshness_sensor(names),
                delivery.flush_sensor(names),
                messages.message_sensor(names),
            ],
            schedules=schedules.schedules(names, settings),
        ),
    )


def executor_for(settings: Settings) -> dg.ExecutorDefinition:
    """Returns the executor of the pipeline's own jobs: Celery if `celery_url` is set, and otherwise in-process."""
    if not settings.celery_url:
        # The stages spread their own work over processes; a process for each step would only add start-up time.
        return dg.in_process_executor
    from concelier_pipeline.defs.scale.servers import require_scale_out

    require_scale_out(settings)
    from concelier_pipeline.defs.scale.executor import on_celery

    return on_celery(settings)
