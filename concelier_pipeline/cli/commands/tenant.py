"""`concelier tenant`: lists and deletes tenants."""

import sys
from typing import Annotated

import typer

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson
from concelier_pipeline.cli.render.output import console, print_json, say, table, text, warn
from concelier_pipeline.model.errors import ConcelierError, UsageError
from concelier_pipeline.model.ids import checked_slug, is_slug
from concelier_pipeline.operations.tenants import delete_tenant, listed_tenant, listed_tenants
from concelier_pipeline.settings import SETTINGS_FILE, Settings, load_settings
from concelier_pipeline.store.opening import UnknownTenantError
from concelier_pipeline.web.access.token_file import TokenFile

app = typer.Typer(name="tenant", help="List and delete tenants.", no_args_is_help=True)


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants, each with its size and the time of its last change."""
    tenants = listed_tenants(load_settings())
    if as_json:
        print_json(tenants)
    elif not tenants:
        say("There is no tenant yet; `concelier run` makes one.")
    else:
        listing = table("Tenant", "Records>", "Linksets>", "Last change")
        for tenant in tenants:
            last = tenant.error or (tenant.published_at or "none")[:19]
            listing.add_row(*map(text, (tenant.name, f"{tenant.records:,}", f"{tenant.linksets:,}", last)))
        console().print(listing)


def _confirm(settings: Settings, name: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask at; add --yes")
    try:
        records = f"{listed_tenant(settings, name).records:,} records"
        warn(f"This deletes {records} for good, with all history, decisions, watches and unsent events.")
    except UnknownTenantError:
        warn("This tenant has no store. This deletes whatever else is left of it.")
    if typer.prompt("Type the tenant's name to go on", default="", show_default=False, err=True) != name:
        raise ConcelierError("nothing was deleted")


def _delete_from_home(settings: Settings, name: str) -> bool:
    """Deletes the tenant's tokens, request counts and store, and moves its inbox away.

    Tells whether the tenant had a token, an inbox or a store. Each step can be repeated, so running the command again
    finishes a deletion that was killed.
    """
    from concelier_pipeline.stages.observe.inbox.folder import inbox_names, retire_inbox
    from concelier_pipeline.web.metrics.request_counts import forget_counts

    # The tokens and the inbox are removed first. If the command were killed, they would otherwise outlive the store.
    found = TokenFile(settings.home).forget_tenant(name) | (name in inbox_names(settings))
    if moved := retire_inbox(settings, name):
        warn(f"notice: the files of its inbox are now in {moved}")
    forget_counts(settings.home, name)
    try:
        delete_tenant(settings, name)
    except UnknownTenantError:
        return found
    return True


@app.command()
def delete(
    name: Annotated[str, typer.Argument(help="The tenant to delete.", show_default=False)],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a tenant for good: its records, history, events, decisions, watches and tokens."""
    from concelier_pipeline.defs.instance.tenant_removal import forget_tenant, has_partition

    settings, fault = load_settings(), None
    # Dagster's UI lets a person add a partition of any name, such as "Team A". Such a name is no valid tenant name, so
    # only Dagster's database can hold data under it.
    is_only_partition = not is_slug(name) and has_partition(settings, name)
    if not is_only_partition:
        checked_slug(name, "tenant")
        if not yes:
            _confirm(settings, name)
    found = is_only_partition or _delete_from_home(settings, name)
    try:
        found |= forget_tenant(settings, name)
    except Exception as error:  # The tenant's store is gone, whatever is wrong with Dagster.
        fault = error
        warn(f"warning: {name} is still in Dagster's history: {error}", "Run this command again to finish.")
    if not (found or fault):
        raise UnknownTenantError(name)
    if settings.of_tenant(name).feeds:
        warn(f"notice: {SETTINGS_FILE} lists feeds for it, so the schedule will make it again.")
    if as_json:
        print_json({"deleted": name})
    else:
        say(f"Deleted {name}.")
    raise typer.Exit(DONE_WITH_PROBLEMS if fault else 0)
