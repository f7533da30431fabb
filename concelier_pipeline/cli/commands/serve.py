"""`concelier serve`: serves the HTTP API and the pages."""

import signal
from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.model.errors import StoreError, UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.settings import DEFAULT_TENANT, Settings, load_settings
from concelier_pipeline.store.opening import list_tenants
from concelier_pipeline.web.access.addresses import is_loopback
from concelier_pipeline.web.access.sign_in_link import create_sign_in_secret, sign_in_instructions, sign_in_link
from concelier_pipeline.web.access.token_file import TokenFile

app = typer.Typer()


def _check_store(settings: Settings) -> None:
    """Warns if the store cannot be reached, or has no tenant yet.

    A wrong setting raises an error, which stops the server from starting. A database that is down only gives a
    warning, because it may come up later; the `/ready` route tells when it has.
    """
    try:
        if not list_tenants(settings):
            warn("There is no tenant yet; `concelier run` makes one.")
    except StoreError as error:
        warn(f"The store cannot be reached yet: {error}")


@app.command()
def serve(
    host: Annotated[
        str,
        typer.Option(
            help="The address to listen on. For any address other than loopback, you must first create a token."
        ),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="The number of processes that answer requests.")] = 1,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Serve the web pages and the HTTP API for every tenant.

    --tenant only chooses the tenant in the example that is printed at the start.
    """
    settings = load_settings()
    checked_slug(tenant, "tenant")
    tokens, on_loopback = TokenFile(settings.home).by_hash(), is_loopback(host)
    if not (on_loopback or tokens):
        raise UsageError(f"serving on {host!r} needs a token: run `concelier token create --tenant {tenant}` first")
    if not on_loopback:
        warn("This server speaks plain HTTP. Beyond a trusted network, put a TLS proxy in front of it.")

    _check_store(settings)

    from concelier_pipeline.web.metrics.otlp import exporting_metrics
    from concelier_pipeline.web.metrics.request_counts import create_counts_file
    from concelier_pipeline.web.server import listen, run_server

    create_counts_file(settings.home)
    # SIGTERM now unwinds like Ctrl-C, so that the last metrics are still sent.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exporting_metrics(settings), listen(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        link = sign_in_link(url, create_sign_in_secret(settings.home))
        if as_json:
            print_json({"url": url, "tokensRequired": tokens is not None, "signInUrl": link})
        else:
            bearer = "" if tokens is None else ' -H "Authorization: Bearer $TOKEN"'
            say(
                f"Serving on {url}. Open it in a browser, or try:",
                f"  curl -H 'X-Stella-Tenant: {tenant}'{bearer} {url}/v1/lnm/linksets",
                *(sign_in_instructions(link) if link else []),
            )
        run_server(listener, on_loopback, workers)
