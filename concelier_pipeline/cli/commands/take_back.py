"""`concelier take-back`: removes records that were read by mistake."""

from typing import Annotated

import typer

from concelier_pipeline.cli.launch import launch
from concelier_pipeline.cli.options import AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.cli.render.run_summary import report_run
from concelier_pipeline.model.text import first_few
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.observe.repair.take_back import plan
from concelier_pipeline.store.opening import open_store

app = typer.Typer()

_MOST_LISTED = 20


@app.command()
def take_back(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="ID|RUN...",
            help="What to take back: a record's id, the same as SOURCE:ID if several sources use that id, or a run's"
            " id.",
            show_default=False,
        ),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Remove records that were read by mistake, or undo all that a run read. The history keeps the records."""
    settings = load_settings()
    with open_store(settings, tenant, for_upkeep=True) as store, store.snapshot():
        effects = {undo.revision.record: undo.effect for undo in plan(store, names) if undo.changes_the_copy}
    if not dry_run:
        report_run(
            settings, tenant, launch(settings, tenant, "pipeline", {"observations": {"take_back": names}}), as_json
        )
    elif as_json:
        print_json(effects)
    else:
        say(*first_few((f"{record} would be {how}" for record, how in effects.items()), _MOST_LISTED))
