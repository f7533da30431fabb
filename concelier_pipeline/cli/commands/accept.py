"""`concelier accept`: suppresses one finding until a given time, by writing a VEX statement."""

import getpass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def accept(
    flaw: Annotated[str, Argument(metavar="ID", help="Any id of the flaw.", show_default=False)],
    component: Annotated[str, Argument(metavar="PURL|CPE", help="The package, with its version.", show_default=False)],
    why: Annotated[str, Option(help="Why the flaw does not matter there.", show_default=False)],
    expires: Annotated[str, Option(metavar="TIME", help="When the finding comes back.", show_default=False)],
    vex: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="The OpenVEX file to add it to, or to make.")
    ] = None,
    watch: Annotated[str | None, Option(metavar="NAME", help="Add it to this watch, in place of a file.")] = None,
    product: Annotated[str | None, Option(metavar="PURL", help="It holds only inside this product.")] = None,
    justification: Annotated[str | None, Option(help="One of OpenVEX's, such as vulnerable_code_not_present.")] = None,
    author: Annotated[str | None, Option(help="By default, your account's name.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Accept one finding for a while: write a VEX statement that clears it."""
    from concelier_pipeline.operations.accept import Acceptance, accept_in_file, accept_in_watch

    if (vex is None) == (watch is None):
        raise UsageError("say where the statement goes: --vex FILE or --watch NAME")
    acceptance = Acceptance(flaw, component, why, author or getpass.getuser(), expires, justification, product)
    settings = load_settings()
    with open_store(settings, tenant) as store:
        statement = (
            accept_in_file(store, settings, acceptance, vex)
            if vex
            else accept_in_watch(store, settings, acceptance, watch or "")
        )
    if as_json:
        print_json(statement)
    else:
        where = f"`concelier match --vex {vex}`" if vex else f"the watch {watch}"
        say(
            f"{statement['vulnerability']['name']} in {component} is suppressed for {where}.", statement["status_notes"]
        )
