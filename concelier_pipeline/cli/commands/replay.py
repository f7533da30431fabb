"""`concelier replay`: derives everything again from the stored upstream records."""

import typer

from concelier_pipeline.cli.launch import launch
from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.run_summary import report_run
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def replay(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """Derive all data again from the stored upstream records, repair what differs, and retry rejected input."""
    settings = load_settings()
    # Opening the store first keeps a mistyped tenant name from creating a tenant.
    with open_store(settings, tenant, for_upkeep=True):
        finished = launch(settings, tenant, "replay", {"observations": {"replay": True}}, full=True)
    report_run(settings, tenant, finished, as_json)
