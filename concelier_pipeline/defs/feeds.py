"""Defines the `feeds` asset, which downloads the live feeds for `observations` to read."""

import dagster as dg
import msgspec
from pydantic import Field

from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.frames import IO_MANAGER
from concelier_pipeline.defs.names import GROUP, Names
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.stages.fetch.choice import chosen_feeds
from concelier_pipeline.stages.fetch.stage import fetch


class FeedsConfig(dg.Config):
    names: list[str] = Field([], description="Such as kev or osv:PyPI. With none, the feeds that the tenant lists.")
    allow_removals: bool = Field(
        False, description="Fetch held snapshots again. Set it on `observations` too, to let them remove over 10%."
    )


def feeds(context: dg.AssetExecutionContext, config: FeedsConfig, concelier: Concelier) -> dg.MaterializeResult[None]:
    """What is new in each live feed, downloaded for `observations` to read. One feed's failure stops no other."""
    with concelier.run(context) as run:
        report = fetch(run, chosen_feeds(run.settings, run.store.tenant, config.names), config.allow_removals)
    rows = (
        (literal(name), feed.files, feed.bytes, feed.outcome, literal(feed.error or ""))
        for name, feed in report.feeds.items()
    )
    return dg.MaterializeResult(
        metadata={
            "by feed": table(("feed", "files>", "bytes>", "outcome", "cause"), rows),
            "bytes downloaded": sum(feed.bytes for feed in report.feeds.values()),
            "report": dg.MetadataValue.json(msgspec.to_builtins(report)),
        }
    )


def feeds_asset(names: Names) -> dg.AssetsDefinition:
    key = names.asset("feeds")
    return dg.asset(key=key, group_name=GROUP, partitions_def=TENANTS, io_manager_key=IO_MANAGER, kinds={"python"})(
        feeds
    )
