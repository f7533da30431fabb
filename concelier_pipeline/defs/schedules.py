"""Defines the schedules that rebuild every tenant and refresh the tenants' feeds."""

from collections.abc import Callable

import dagster as dg

from concelier_pipeline.defs.checks.feeds import tenants_with_feeds
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import SETTINGS_FILE, Settings
from concelier_pipeline.store.opening import list_tenants


def _runs_for(instance: dg.DagsterInstance, tenants: list[str]) -> list[dg.RunRequest]:
    instance.add_dynamic_partitions(str(TENANTS.name), tenants)
    return [dg.RunRequest(run_key=tenant, partition_key=tenant) for tenant in tenants]


def schedules(names: Names, settings: Settings) -> list[dg.ScheduleDefinition]:
    def full_rebuild(context: dg.ScheduleEvaluationContext, concelier: Concelier) -> list[dg.RunRequest]:
        """Rebuilds each tenant and checks everything. Unchanged input writes and emits nothing."""
        return _runs_for(context.instance, list_tenants(concelier.settings()))

    def refresh_feeds(context: dg.ScheduleEvaluationContext, concelier: Concelier) -> list[dg.RunRequest]:
        """Fetches the feeds of each tenant that lists any."""
        # Skip a tenant that already has a refresh queued, so that runs do not pile up behind a long first download.
        queued = dg.RunsFilter(job_name=names.of("refresh"), statuses=[dg.DagsterRunStatus.QUEUED])
        waiting = {run.tags.get("dagster/partition") for run in context.instance.get_runs(queued)}
        return _runs_for(
            context.instance, [tenant for tenant in tenants_with_feeds(concelier.settings()) if tenant not in waiting]
        )

    def on_cron(setting: str, job: str, requests: Callable[..., list[dg.RunRequest]]) -> dg.ScheduleDefinition:
        cron = getattr(settings, setting)
        try:
            return dg.schedule(
                cron,
                name=names.of(requests.__name__),
                job_name=names.of(job),
                description=requests.__doc__,
                execution_timezone="UTC",
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )(requests)
        except dg.DagsterInvalidDefinitionError:
            raise UsageError(f"{setting} in {SETTINGS_FILE} is no cron line of five fields: {cron!r}") from None

    return [on_cron("rebuild_cron", "rebuild", full_rebuild), on_cron("feeds_cron", "refresh", refresh_feeds)]
