import sys
from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson
from concelier_pipeline.cli.output import console, print_json, say, table, text, warn
from concelier_pipeline.model.errors import ConcelierError, UsageError
from concelier_pipeline.operations.tenants import delete_tenant, listed_tenant, listed_tenants
from concelier_pipeline.settings import SETTINGS_FILE, Settings, load_settings
from concelier_pipeline.web.tokens import TokenFile

app = typer.Typer(name="tenant", help="List and delete tenants.", no_args_is_help=True)


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """Each tenant, with its size and its last change."""
    tenants = listed_tenants(load_settings())
    if as_json:
        print_json(tenants)
    elif not tenants:
        say("There is no tenant yet; `concelier run` makes one.")
    else:
        made = table("Tenant", "Records>", "Linksets>", "Last change")
        for one in tenants:
            last = one.error or (one.published_at or "none")[:19]
            made.add_row(*map(text, (one.name, f"{one.records:,}", f"{one.linksets:,}", last)))
        console().print(made)


def _forget_in_dagster(settings: Settings, name: str) -> None:
    from concelier_pipeline.defs.pruning import forget_tenant

    try:
        forget_tenant(settings, name)
    except Exception as error:  # The tenant is gone, whatever is wrong with Dagster.
        warn(f"notice: its partition and runs are still in Dagster's history: {error}")


@app.command()
def delete(
    name: Annotated[str, typer.Argument(show_default=False)],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a tenant for good: its records, history, events, decisions and watches."""
    settings = load_settings()
    tenant = listed_tenant(settings, name)
    if not yes:
        if not sys.stdin.isatty():
            raise UsageError("there is no terminal to ask at; add --yes")
        warn(
            f"This deletes {tenant.records:,} records for good, with all history, decisions, watches and unsent events."
        )
        if typer.prompt("Type the tenant's name to go on", default="", show_default=False, err=True) != name:
            raise ConcelierError("nothing was deleted")
    delete_tenant(settings, name)
    if ids := [token.id for token in TokenFile(settings.home).tokens() if name in token.tenants]:
        warn(f"notice: these tokens would also open a new tenant of that name, so revoke them: {', '.join(ids)}")
    if settings.of_tenant(name).feeds:
        warn(f"notice: {SETTINGS_FILE} lists feeds for it, so the schedule will make it again.")
    _forget_in_dagster(settings, name)
    if as_json:
        print_json({"deleted": name})
    else:
        say(f"Deleted {name}.")
