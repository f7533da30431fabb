"""Defines the asset `backfill`, which has one partition for each day."""

import warnings
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg
import msgspec
from pydantic import Field

from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.names import GROUP, Names
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.progress import sending_progress_to
from concelier_pipeline.settings import DEFAULT_TENANT, SETTINGS_FILE

# No database that we read had a git history in a supported format before this day. Earlier commits are read with the
# first day.
DAYS = dg.DailyPartitionsDefinition(start_date="2021-01-01", timezone="UTC")


class BackfillConfig(dg.Config):
    tenant: str = Field(DEFAULT_TENANT, description="The tenant to fill.")
    repositories: list[str] = Field(
        [], description="Names of public databases, such as pypa. Those under the tenant's `backfill` are read too."
    )


def backfill(
    context: dg.AssetExecutionContext, config: BackfillConfig, concelier: Concelier
) -> dg.MaterializeResult[None]:
    """The history of git repositories, with each day under its own date. A run also writes all earlier days."""
    from concelier_pipeline.stages.backfill import stage
    from concelier_pipeline.stages.backfill.choice import parse_repositories

    last_day = context.partition_key_range.end
    # Today has no partition yet, so a run of the last partition reads up to the present.
    is_last = last_day >= f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    logged: set[str] = set()

    def log_each_month(work: str, done: int, total: int | None) -> None:
        if work.startswith("Backfilling") and (month := work[:-3]) not in logged:
            logged.add(month)
            context.log.info(f"{work}: day {done:,} of {total:,}.")

    with concelier.run(context, config.tenant) as run, sending_progress_to(log_each_month):
        if any("=" in name for name in config.repositories):
            raise UsageError(f"a run's config holds no address. List it under `backfill` in {SETTINGS_FILE}.")
        named = parse_repositories(config.repositories, run.settings.home)
        report = stage.backfill(run, stage.BackfillRequest(named, None if is_last else last_day, yields_to_feeds=True))
    context.instance.add_dynamic_partitions(str(TENANTS.name), [config.tenant])
    for line in (*report.notices, *report.observed.broken_versions, *report.observed.held.values()):
        context.log.warning(line)
    rows = (
        (literal(feed), read.commits, read.first_day or "", read.last_day or "")
        for feed, read in report.repositories.items()
    )
    summary = msgspec.to_builtins(report)
    del summary["observed"]
    return dg.MaterializeResult(
        metadata={
            "tenant": config.tenant,
            "days published": report.days,
            "broken versions of files": report.observed.broken,
            "by repository": table(("feed", "commits read>", "first day", "last day"), rows),
            "report": dg.MetadataValue.json(summary),
        }
    )


def backfill_asset(names: Names) -> dg.AssetsDefinition:
    # Dagster would otherwise warn, at every command that starts it, that backfill policies are in beta.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.asset(
            key=names.asset("backfill"),
            group_name=GROUP,
            partitions_def=DAYS,
            backfill_policy=dg.BackfillPolicy.single_run(),
            kinds={"python", "git"},
        )(backfill)


def backfill_job(names: Names, executor: dg.ExecutorDefinition) -> Any:
    description = "Reads the history of the tenant's git repositories up to the last day that is chosen."
    selection = dg.AssetSelection.assets(names.asset("backfill"))
    return dg.define_asset_job(names.of("backfill_days"), selection, description=description, executor_def=executor)
