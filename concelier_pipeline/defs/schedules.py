import dagster as dg

from concelier_pipeline.defs import jobs
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import SETTINGS_FILE, load_settings
from concelier_pipeline.store.opening import list_tenants


def _every_tenant(context: dg.ScheduleEvaluationContext, concelier: Concelier) -> list[dg.RunRequest]:
    tenants = list_tenants(concelier.settings())
    context.instance.add_dynamic_partitions(str(TENANTS.name), tenants)
    return [dg.RunRequest(run_key=tenant, partition_key=tenant) for tenant in tenants]


def full_rebuild() -> dg.ScheduleDefinition:
    cron = load_settings().rebuild_cron
    try:
        return dg.schedule(
            cron,
            name="full_rebuild",
            job=jobs.rebuild,
            description="Rebuilds each tenant and checks everything. Unchanged input writes and emits nothing.",
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )(_every_tenant)
    except dg.DagsterInvalidDefinitionError:
        raise UsageError(f"rebuild_cron in {SETTINGS_FILE} is no cron line of five fields: {cron!r}") from None
