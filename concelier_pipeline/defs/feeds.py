"""The asset upstream of `observations`, with its job and schedule."""

import dagster as dg
import msgspec
from pydantic import Field

from concelier_pipeline.defs import feed_checks
from concelier_pipeline.defs.markdown import literal, table
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.defs.schedules import on_cron
from concelier_pipeline.stages.fetch.choice import chosen_feeds
from concelier_pipeline.stages.fetch.stage import fetch


class FeedsConfig(dg.Config):
    names: list[str] = Field([], description="Such as kev or osv:PyPI. With none, the feeds that the tenant lists.")
    allow_removals: bool = Field(
        False, description="Fetch held snapshots again. Set it on `observations` too, to let them remove over 10%."
    )


@dg.asset(partitions_def=TENANTS, kinds={"python"})
def feeds(context: dg.AssetExecutionContext, config: FeedsConfig, concelier: Concelier) -> dg.MaterializeResult[None]:
    """What is new in each live feed, downloaded for `observations` to read. One feed's failure stops no other."""
    with concelier.run(context) as run:
        report = fetch(run, chosen_feeds(run.settings, run.store.tenant, config.names), config.allow_removals)
    rows = (
        (literal(name), one.files, one.bytes, one.outcome, literal(one.error or ""))
        for name, one in report.feeds.items()
    )
    return dg.MaterializeResult(
        metadata={
            "by feed": table(("feed", "files>", "bytes>", "outcome", "cause"), rows),
            "bytes downloaded": sum(one.bytes for one in report.feeds.values()),
            "report": dg.MetadataValue.json(msgspec.to_builtins(report)),
        }
    )


refresh = dg.define_asset_job(
    "refresh",
    dg.AssetSelection.assets(feeds).downstream(),
    description="Fetches the tenant's feeds, then links, publishes and emits what changed.",
)


def _tenants_with_feeds(context: dg.ScheduleEvaluationContext, concelier: Concelier) -> list[dg.RunRequest]:
    tenants = feed_checks.tenants_with_feeds(concelier.settings())
    context.instance.add_dynamic_partitions(str(TENANTS.name), tenants)
    # Behind a long first download, one waiting run is enough.
    queued = context.instance.get_runs(dg.RunsFilter(job_name=refresh.name, statuses=[dg.DagsterRunStatus.QUEUED]))
    waiting = {run.tags.get("dagster/partition") for run in queued}
    return [dg.RunRequest(run_key=tenant, partition_key=tenant) for tenant in tenants if tenant not in waiting]


def refresh_feeds() -> dg.ScheduleDefinition:
    description = "Fetches the feeds of each tenant that lists any."
    return on_cron("feeds_cron", "refresh_feeds", refresh, description, _tenants_with_feeds)


defs = dg.Definitions(
    assets=[feeds],
    asset_checks=feed_checks.CHECKS,
    jobs=[refresh],
    schedules=[refresh_feeds()],
    sensors=[feed_checks.feed_freshness_sensor],
)
