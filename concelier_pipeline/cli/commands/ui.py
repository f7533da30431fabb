"""`concelier ui`: serves Dagster's UI and the pages, and runs the sensors and schedules."""

from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.files import make_folder
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.web.access.sign_in_link import create_sign_in_secret, sign_in_instructions, sign_in_link

app = typer.Typer()


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the Dagster UI, on 127.0.0.1.")] = 3000,
    pages_port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            help="The port of the web pages. The default is the port that was last used, or else 3001.",
        ),
    ] = None,
    tenant: Annotated[
        str | None,
        typer.Option(
            envvar="CONCELIER_TENANT",
            help="Also create this tenant's inbox, a folder whose files are read automatically.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serve the Dagster UI and the web pages, and run all tenants' sensors and schedules until stopped."""
    from concelier_pipeline.defs.instance.services import serve
    from concelier_pipeline.stages.observe.inbox.folder import inbox_names, inbox_root
    from concelier_pipeline.store.opening import list_tenants

    settings = load_settings()
    inbox = inbox_root(settings)
    tenants = ([checked_slug(tenant, "tenant")] if tenant else []) + list_tenants(settings)
    for name in tenants if tenants or inbox_names(settings) else [DEFAULT_TENANT]:
        make_folder(settings.home, inbox / name)

    secret = create_sign_in_secret(settings.home)

    def announce(url: str, pages: str) -> None:
        link = sign_in_link(pages, secret)
        if as_json:
            print_json({"url": url, "pagesUrl": pages, "signInUrl": link, "inbox": str(inbox)})
        else:
            say(f"Dagster's UI is at {url}, and the flaws' pages at {pages}")
            say(f"Files dropped in {inbox / 'TENANT'} are ingested. Ctrl-C stops it all.")
            if link:
                say(*sign_in_instructions(link))

    serve(settings, port, pages_port, announce)
