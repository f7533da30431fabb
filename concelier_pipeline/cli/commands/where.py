"""`concelier where`: lists the watched products that have a package or a flaw."""

from typing import Annotated

import typer

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def where(
    text: Annotated[str, typer.Argument(help="A package's name or part of it, a purl, a CPE, or any id of a flaw.")],
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """List the watched products that have a package or a flaw, and those that could not be checked."""
    from concelier_pipeline.cli.render.where import answer_lines
    from concelier_pipeline.queries.watches.where import where as search

    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        answer = search(catalog_of(store), settings, text)
    if as_json:
        print_json(answer)
    else:
        say(*answer_lines(answer))
    if any(watch.is_damaged for watch in answer.unchecked):
        raise typer.Exit(DONE_WITH_PROBLEMS)
