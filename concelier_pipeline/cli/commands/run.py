from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer

from concelier_pipeline.cli.launch import launch
from concelier_pipeline.cli.options import AllowRemovals, AsJson, Paths, SnapshotName, Source, Tenant
from concelier_pipeline.cli.summary import report_run
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.ingest import Request

app = typer.Typer()


def input_config(request: Request) -> dict[str, Any]:
    return request.checked()._asdict() | {"paths": [str(path.absolute()) for path in request.paths]}


@app.command()
def run(
    paths: Paths = None,
    demo: Annotated[bool, typer.Option("--demo", help="Read the bundled, invented advisories.")] = False,
    source: Source = None,
    snapshot: SnapshotName = None,
    allow_removals: AllowRemovals = False,
    full: Annotated[bool, typer.Option("--full", help="Rebuild and check everything, not only what changed.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Read advisories, link them, fill the cache and emit events."""
    settings = load_settings()
    bundled = [Path(str(files("concelier_pipeline") / "fixtures"))] if demo else []
    config = {"observations": input_config(Request((*(paths or ()), *bundled), source, snapshot, allow_removals))}
    report_run(settings, tenant, launch(settings, tenant, "pipeline", config, full), as_json)
