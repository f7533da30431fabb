"""`concelier history`: shows the timeline of one flaw."""

from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.render.output import print_json
from concelier_pipeline.queries.history.timeline import history as history_of
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def history(
    advisory_id: Annotated[str, typer.Argument(metavar="ID", help="Any id that the flaw has, or once had.")],
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show one flaw's timeline: who changed what, and when conflicts opened and closed."""
    with open_store(load_settings(), tenant) as store, store.snapshot():
        timeline = history_of(store, advisory_id, as_of)
    if as_json:
        print_json(timeline)
        return
    from concelier_pipeline.cli.render.history import print_history

    print_history(timeline)
