"""`concelier show`: shows one flaw, with what each source says about it."""

from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, AsOf, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.queries.flaw import flaw_document, flaw_of, watches_hit_by
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def show(
    advisory_id: Annotated[str, typer.Argument(metavar="ID", help="A CVE, or any source's id for the flaw.")],
    whole: Annotated[
        bool, typer.Option("--all", help="Show long values and lists in full, and add every reference and description.")
    ] = False,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show what each source says about one flaw, and where the sources disagree."""
    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        catalog = catalog_of(store, as_of)
        row = look_up(catalog, advisory_id)
        watched = watches_hit_by(catalog, settings, row.advisory_id)
        if as_json:
            print_json(flaw_document(catalog, row, watched))
            return
        flaw = flaw_of(catalog, row)
    from concelier_pipeline.cli.render.linkset import print_flaw

    print_flaw(flaw, whole)
    if watched:
        from concelier_pipeline.cli.render.where import summary_lines

        say("", *summary_lines(watched, whole))
