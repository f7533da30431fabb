from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec
from pydantic import Field

from concelier_pipeline.defs import columns, metadata
from concelier_pipeline.defs.resources import TENANTS, Concelier, StepContext, reads_inbox
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.overview import overview
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.link.build import link
from concelier_pipeline.stages.link.publish import promote
from concelier_pipeline.stages.observe.inbox import read_inbox
from concelier_pipeline.stages.observe.ingest import Request, ingest
from concelier_pipeline.stages.reports import Observed, Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.state import load_state


class ObservationsConfig(dg.Config):
    paths: list[str] = Field([], description="Absolute paths of files, folders and archives to read.")
    source: str | None = Field(None, description="Use this source for every record, in place of its own.")
    snapshot: str | None = Field(None, description="The paths hold all of this feed: remove what it lacks.")
    allow_removals: bool = Field(False, description="Let a snapshot remove over 10% of its feed.")
    replay: bool = Field(False, description="Derive observations again from the stored upstream records.")
    dismiss: list[str] = Field([], description="Close the open rejections of these files or folders; * closes all.")

    def request(self) -> Request:
        paths = tuple(map(Path, self.paths))
        return Request(paths, self.source, self.snapshot, self.allow_removals, self.replay, tuple(self.dismiss))


def materialized(report: Report, shown: metadata.Shown | None = None) -> dg.MaterializeResult[None]:
    """The command line reads each stage's report back from this."""
    return dg.MaterializeResult(
        metadata={**(shown.metadata if shown else {}), "report": dg.MetadataValue.json(msgspec.to_builtins(report))},
        data_version=dg.DataVersion(shown.data_version) if shown else None,
    )


def read_whole(context: StepContext, config: ObservationsConfig, run: Run) -> Observed:
    if not reads_inbox(context):
        return ingest(run, config.request())
    if config.request() != Request():
        raise UsageError("the `inbox` job reads the tenant's inbox, and takes no config. For paths, use `pipeline`.")
    return read_inbox(run)


def observed(run: Run, report: Observed) -> dg.MaterializeResult[None]:
    return materialized(report, metadata.of_observations(report, load_state(run.store)))


def _tenant_asset(schema: dg.TableSchema, after: str) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    kinds = {"python", "mongodb" if load_settings().store_url else "sqlite"}
    return dg.asset(deps=[after], partitions_def=TENANTS, kinds=kinds, metadata={"dagster/column_schema": schema})


@_tenant_asset(columns.OBSERVATIONS, after="feeds")
def observations(
    context: dg.AssetExecutionContext, config: ObservationsConfig, concelier: Concelier
) -> dg.MaterializeResult[None]:
    """One immutable observation for each upstream record, and a log of which is current."""
    with concelier.run(context) as run:
        return observed(run, read_whole(context, config, run))


@_tenant_asset(columns.LINKSETS, after="observations")
def linksets(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[None]:
    """The observations about each flaw, with their precedence and every disagreement. Staged until checks pass."""
    with concelier.run(context) as run:
        report = link(run)
        return materialized(report, metadata.of_linksets(report, load_state(run.store), overview(run.store)))


@_tenant_asset(columns.CACHE, after="linksets")
def linkset_cache(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[None]:
    """Publishes each checked linkset together with its entry in `advisory_linkset_cache`."""
    with concelier.run(context) as run:
        report = promote(run)
        return materialized(report, metadata.of_cache(report, load_state(run.store)))


@_tenant_asset(columns.EVENTS, after="linkset_cache")
def emitted_events(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[None]:
    """One event for each change, released once its linkset and cache entry are stored."""
    with concelier.run(context) as run:
        report = emit(run)
        return materialized(report, metadata.of_events(report, load_state(run.store)))
