"""The Dagster code location."""

import dagster as dg

from concelier_pipeline.defs import assets, checks, delivery, feeds, jobs, schedules, sensors
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.settings import load_settings

if load_settings().celery_url:
    from concelier_pipeline.defs.scale.servers import require_scale_out

    require_scale_out(load_settings())
    from concelier_pipeline.defs.scale.executor import on_celery as executor
    from concelier_pipeline.defs.scale.observations import observations
else:
    # The stages spread their own work over processes; a process for each step would only add start-up time.
    executor, observations = dg.in_process_executor, assets.observations

# Dagster refuses a module in which more than one `Definitions` has a name.
defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[observations, assets.linksets, assets.linkset_cache, assets.emitted_events],
        asset_checks=checks.CHECKS,
        jobs=jobs.JOBS,
        sensors=[sensors.observation_hash_sensor, sensors.inbox_sensor],
        schedules=[schedules.full_rebuild()],
        resources={"concelier": Concelier()},
        executor=executor,
    ),
    feeds.defs,
    delivery.defs,
)
