"""Defines the assets from `observations` onwards. Each opens the tenant's store, calls one stage and reports on it.

Dagster shows the docstring of an asset's function as the asset's description.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg
import msgspec
from pydantic import Field

from concelier_pipeline.defs.checks.gate import report_failed_gate
from concelier_pipeline.defs.display import columns, metadata
from concelier_pipeline.defs.display.page_links import page_links
from concelier_pipeline.defs.display.scoreboard import scoreboard_metadata
from concelier_pipeline.defs.frames import IO_MANAGER
from concelier_pipeline.defs.names import GROUP, UPSTREAM_OF, Names
from concelier_pipeline.defs.resources import TENANTS, Concelier, StepContext, reads_inbox
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.overview import overview
from concelier_pipeline.queries.run_changes import changed_findings, changed_linksets, changed_records
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.checks.gate import CheckFailedError
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.epss.stage import publish_epss
from concelier_pipeline.stages.findings.stage import update_findings
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.inbox.reading import read_inbox
from concelier_pipeline.stages.observe.ingest import Request, ingest
from concelier_pipeline.stages.reports import Observed, Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.epss import load_epss_state
from concelier_pipeline.store.state import load_state


class ObservationsConfig(dg.Config):
    paths: list[str] = Field([], description="Absolute paths of files, folders and archives to read.")
    source: str | None = Field(None, description="Use this source for every record, in place of its own.")
    snapshot: str | None = Field(None, description="The paths hold all of this feed: remove what it lacks.")
    allow_removals: bool = Field(False, description="Let a snapshot remove over 10% of its feed.")
    replay: bool = Field(False, description="Derive observations again from the stored upstream records.")
    dismiss: list[str] = Field([], description="Close the open rejections of these files or folders; * closes all.")
    take_back: list[str] = Field([], description="Undo these records, or all that these runs read.")

    def request(self) -> Request:
        paths = tuple(map(Path, self.paths))
        return Request(
            paths,
            self.source,
            self.snapshot,
            self.allow_removals,
            self.replay,
            tuple(self.dismiss),
            tuple(self.take_back),
        )


def materialized(report: Report, shown: metadata.Shown | None = None) -> dg.MaterializeResult[None]:
    """Returns an asset's result. The command line reads the stage's report back from the `report` metadata."""
    return dg.MaterializeResult(
        metadata={**(shown.metadata if shown else {}), "report": dg.MetadataValue.json(msgspec.to_builtins(report))},
        data_version=dg.DataVersion(shown.data_version) if shown else None,
    )


def read_whole(context: StepContext, config: ObservationsConfig, run: Run) -> Observed:
    """Reads all of a run's input in this one step: the tenant's inbox, or else what the config names."""
    if not reads_inbox(context):
        return ingest(run, config.request())
    if config.request() != Request():
        raise UsageError("the `inbox` job reads the tenant's inbox, and takes no config. For paths, use `pipeline`.")
    return read_inbox(run)


def observed(run: Run, report: Observed) -> dg.MaterializeResult[None]:
    changed, links = changed_records(run.store, run.id), page_links(run.settings, run.store.tenant)
    return materialized(report, metadata.of_observations(report, load_state(run.store), changed, links))


def observations(
    context: dg.AssetExecutionContext, config: ObservationsConfig, concelier: Concelier
) -> dg.MaterializeResult[Any]:
    """One immutable observation for each upstream record, and a log of which is current."""
    with concelier.run(context) as run:
        return observed(run, read_whole(context, config, run))


def linksets(context: dg.AssetExecutionContext, concelier: Concelier) -> Any:
    """The observations about each flaw, with their precedence and every disagreement. Published once checks pass."""
    with concelier.run(context) as run, run.lease():
        tally_before = load_state(run.store).tally
        try:
            report = link_and_publish(run)
        except CheckFailedError as error:
            yield from report_failed_gate(context, error)
            raise
        changed, links = changed_linksets(run.store, run.id), page_links(run.settings, run.store.tenant)
        shown = metadata.of_linksets(report, load_state(run.store), overview(run.store, tally_before), changed, links)
    yield materialized(report, shown)


def linkset_cache(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[Any]:
    """An entry in `advisory_linkset_cache` for each published linkset."""
    with concelier.run(context) as run:
        report = fill_cache(run)
        return materialized(report, metadata.of_cache(report, load_state(run.store)))


def findings(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[Any]:
    """Each watched product's findings, kept current. Each change has an event."""
    with concelier.run(context) as run:
        report, links = update_findings(run), page_links(run.settings, run.store.tenant)
        return materialized(report, metadata.of_findings(report, run.store, changed_findings(run.store, run.id), links))


def emitted_events(context: dg.AssetExecutionContext, concelier: Concelier) -> Any:
    """One event for each change, released once its linkset and cache entry are stored."""
    with concelier.run(context) as run:
        try:
            report = emit(run)
        except CheckFailedError as error:
            yield from report_failed_gate(context, error)
            raise
        shown = metadata.of_events(report, load_state(run.store))
    yield materialized(report, shown)


def epss(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[Any]:
    """The newest day of EPSS scores. They are joined to linksets when those are read."""
    with concelier.run(context) as run:
        report = publish_epss(run)
        return materialized(report, metadata.of_epss(report, load_epss_state(run.store)))


def tables(context: dg.AssetExecutionContext, concelier: Concelier) -> dg.MaterializeResult[Any]:
    """Every table as a Parquet file. Ordinary runs leave this out, and unchanged files are reused."""
    from concelier_pipeline.queries.tables.parquet import parquet_files

    with concelier.run(context) as run, run.store.snapshot():
        catalog = catalog_of(run.store)
        shown = metadata.of_tables(parquet_files(catalog))
        scoreboard = scoreboard_metadata(catalog, page_links(run.settings, run.store.tenant))
    return dg.MaterializeResult(metadata=shown.metadata | scoreboard, data_version=dg.DataVersion(shown.data_version))


def tenant_asset(names: Names, settings: Settings, compute: Callable[..., Any]) -> dg.AssetsDefinition:
    """Turns one of the functions above into an asset that has the function's name and a partition for each tenant."""
    name = compute.__name__
    return dg.asset(
        key=names.asset(name),
        deps=[names.asset(upstream) for upstream in UPSTREAM_OF[name]],
        group_name=GROUP,
        partitions_def=TENANTS,
        io_manager_key=IO_MANAGER,
        kinds={"python", "parquet" if name == "tables" else "mongodb" if settings.store_url else "sqlite"},
        metadata={"dagster/column_schema": columns.BY_ASSET[name]},
    )(compute)
