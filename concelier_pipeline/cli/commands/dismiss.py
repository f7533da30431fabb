"""`concelier dismiss`: closes rejections, so that the packages they may concern count as checked again."""

from typing import Annotated

import typer

from concelier_pipeline.cli.launch import launch
from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.observe.problems.lifecycle import ALL
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def dismiss(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="The name of a rejected file as `concelier status` shows it, or a folder or archive of such files.",
            show_default=False,
        ),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Dismiss every open rejection of the tenant.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Give up on rejected input, so that the packages it may concern count as checked again.

    The rejected input stays stored.
    """
    if bool(names) == every:
        raise UsageError("name the rejections to dismiss, or give --all")
    settings = load_settings()
    # Opening the store first keeps a mistyped tenant name from creating a tenant.
    # The whole pipeline runs, in order to publish which packages now count as checked.
    with open_store(settings, tenant, for_upkeep=True):
        finished = launch(settings, tenant, "pipeline", {"observations": {"dismiss": names or [ALL]}})
    count = finished.reports["observations"]["dismissed"]
    if as_json:
        print_json({"dismissed": count})
    else:
        say(f"Rejections dismissed: {count:,}")
