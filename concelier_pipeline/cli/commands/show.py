from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.output import print_json
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.documents import linkset_document
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.packing import unpack_linkset

app = typer.Typer()


@app.command()
def show(
    advisory_id: Annotated[str, typer.Argument(metavar="ID", help="A CVE, or any source's id for the flaw.")],
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show one flaw: who says what, and where they disagree."""
    with open_store(load_settings(), tenant) as store, store.snapshot():
        row = look_up(catalog_of(store, as_of), advisory_id)
        if as_json:
            print_json(linkset_document(tenant, row))
            return
        linkset = unpack_linkset(row.body)
        members = scoped_members(linkset, load_observations(store, linkset.observations))
    from concelier_pipeline.cli.linkset_page import print_linkset

    print_linkset(linkset, members)
