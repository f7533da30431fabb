"""The Dagster code location."""

import dagster as dg

from concelier_pipeline.defs import assets, checks, delivery, feeds, jobs
from concelier_pipeline.defs.resources import Concelier

_core = dg.Definitions(
    assets=[assets.observations, assets.linksets, assets.linkset_cache, assets.emitted_events],
    asset_checks=checks.CHECKS,
    jobs=jobs.JOBS,
    resources={"concelier": Concelier()},
    # The stages spread their own work over processes; a process for each step would only add start-up time.
    executor=dg.in_process_executor,
)

defs = dg.Definitions.merge(_core, feeds.defs, delivery.defs)
