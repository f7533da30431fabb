from collections.abc import Callable
from typing import TYPE_CHECKING

import dagster as dg

from concelier_pipeline.defs import jobs
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import SETTINGS_FILE, load_settings
from concelier_pipeline.store.opening import list_tenants

if TYPE_CHECKING:
    from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition


def _every_tenant(context: dg.ScheduleEvaluationContext, concelier: Concelier) -> list[dg.RunRequest]:
    tenants = list_tenants(concelier.settings())
    context.instance.add_dynamic_partitions(str(TENANTS.name), tenants)
    return [dg.RunRequest(run_key=tenant, partition_key=tenant) for tenant in tenants]


def on_cron(
    setting: str,
    name: str,
    job: "UnresolvedAssetJobDefinition",
    description: str,
    requests: Callable[..., list[dg.RunRequest]],
) -> dg.ScheduleDefinition:
    """A schedule that is on by default, at the cron line of this setting."""
    cron = getattr(load_settings(), setting)
    running = dg.DefaultScheduleStatus.RUNNING
    try:
        return dg.schedule(
            cron, name=name, job=job, description=description, execution_timezone="UTC", default_status=running
        )(requests)
    except dg.DagsterInvalidDefinitionError:
        raise UsageError(f"{setting} in {SETTINGS_FILE} is no cron line of five fields: {cron!r}") from None


def full_rebuild() -> dg.ScheduleDefinition:
    description = "Rebuilds each tenant and checks everything. Unchanged input writes and emits nothing."
    return on_cron("rebuild_cron", "full_rebuild", jobs.rebuild, description, _every_tenant)
