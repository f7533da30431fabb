"""`concelier corrections`: lists the tenant's corrections."""

from typing import Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def corrections(
    flaw: Annotated[
        str | None, Argument(help="List only the corrections of the flaw with this id.", show_default=False)
    ] = None,
    state: Annotated[
        str | None, Option(help="List only the corrections in this state: standing, reopened or withdrawn.")
    ] = None,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """List each correction, and whether it still stands."""
    from concelier_pipeline.queries.corrections.listing import list_corrections

    with open_store(load_settings(), tenant) as store, store.snapshot():
        found = list_corrections(catalog_of(store, as_of), flaw, state)
    if as_json:
        print_json(found)
    else:
        say(*([f"{made.advisory_id}  {made.in_words}" for made in found] or ["There are no such corrections."]))
