"""The Dagster code location."""

import dagster as dg

from concelier_pipeline.defs import assets, checks, delivery, feeds, jobs, schedules, sensors
from concelier_pipeline.defs.resources import Concelier

# Dagster refuses a module in which more than one `Definitions` has a name.
defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[assets.observations, assets.linksets, assets.linkset_cache, assets.emitted_events],
        asset_checks=checks.CHECKS,
        jobs=jobs.JOBS,
        sensors=[sensors.observation_hash_sensor, sensors.inbox_sensor],
        schedules=[schedules.full_rebuild()],
        resources={"concelier": Concelier()},
        # The stages spread their own work over processes; a process for each step would only add start-up time.
        executor=dg.in_process_executor,
    ),
    feeds.defs,
    delivery.defs,
)
