"""`concelier ingest`: reads advisories into observations, and runs no later stage."""

import typer

from concelier_pipeline.cli.commands.run import input_config
from concelier_pipeline.cli.launch import launch
from concelier_pipeline.cli.options import AllowRemovals, AsJson, Paths, SnapshotName, Source, Tenant
from concelier_pipeline.cli.render.run_summary import report_run
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.observe.ingest import Request

app = typer.Typer()


@app.command()
def ingest(
    paths: Paths,
    source: Source = None,
    snapshot: SnapshotName = None,
    allow_removals: AllowRemovals = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Store advisories without linking them. Dagster's sensor, or the next run, links and publishes them."""
    settings = load_settings()
    config = {"observations": input_config(Request(tuple(paths or ()), source, snapshot, allow_removals))}
    report_run(settings, tenant, launch(settings, tenant, "ingest", config), as_json)
