from pathlib import Path

import dagster as dg
import msgspec

from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline.stages.cache import promote
from concelier_pipeline.stages.emit import emit
from concelier_pipeline.stages.ingest import Request, ingest
from concelier_pipeline.stages.link import link
from concelier_pipeline.stages.reports import Report


class Input(dg.Config):
    paths: list[str] = []
    source: str | None = None
    snapshot: str | None = None
    allow_removals: bool = False
    replay: bool = False


def materialized(report: Report) -> dg.MaterializeResult[None]:
    """The command line reads each stage's report back from this."""
    return dg.MaterializeResult(metadata={"report": dg.MetadataValue.json(msgspec.to_builtins(report))})


@dg.asset(partitions_def=TENANTS, deps=["feeds"])
def observations(context: dg.AssetExecutionContext, config: Input, concelier: Concelier) -> dg.MaterializeResult[None]:
    """One immutable observation for each upstream record, and a log of which is current."""
    paths = tuple(map(Path, config.paths))
    with concelier.run(context) as run:
        return materialized(
            ingest(run, Request(paths, config.source, config.snapshot, config.allow_removals, config.replay))
        )


@dg.asset(partitions_def=TENANTS, deps=[observations])
def linksets(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[None]:
    """The observations about each flaw, with their precedence and every disagreement. Staged until checks pass."""
    with concelier.run(context) as run:
        return materialized(link(run))


@dg.asset(partitions_def=TENANTS, deps=[linksets])
def linkset_cache(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[None]:
    """Publishes each checked linkset together with its entry in `advisory_linkset_cache`."""
    with concelier.run(context) as run:
        return materialized(promote(run))


@dg.asset(partitions_def=TENANTS, deps=[linkset_cache])
def emitted_events(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[None]:
    """One event for each change, released once its linkset and cache entry are stored."""
    with concelier.run(context) as run:
        return materialized(emit(run))
