"""`concelier dump`: writes a tenant to one file, which `concelier restore` reads."""

from pathlib import Path
from typing import Annotated

import typer

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson, Tenant
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.model.files import atomic_write, output_file, path_text
from concelier_pipeline.model.text import first_few
from concelier_pipeline.operations import dump as dumping
from concelier_pipeline.operations.dump_format import RECORDS
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.stages.reports import MOST_EXAMPLES
from concelier_pipeline.stages.run import open_run

app = typer.Typer()


def exit_if_lacking(lost: tuple[str, ...]) -> None:
    """Exits with status 3 if the dump lacks data that was damaged, after listing some of the losses."""
    if lost:
        warn(*(f"damaged, and not in the dump: {loss}" for loss in first_few(lost, MOST_EXAMPLES)))
        raise typer.Exit(DONE_WITH_PROBLEMS)


@app.command()
def dump(
    file: Annotated[
        Path,
        typer.Argument(
            dir_okay=False, help="The file to write. An existing file is replaced only once the new dump is complete."
        ),
    ],
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Back up a tenant as one file, with its upstream records, history, events, decisions and watches."""
    target = output_file(file)
    with open_run(load_settings(), tenant, "dump", create=False) as run, progress_bar(), atomic_write(target) as out:
        manifest = dumping.dump(run, out)
    records = manifest.files[RECORDS].rows
    if as_json:
        print_json(
            {
                "file": path_text(file),
                "tenant": tenant,
                "records": records,
                "digest": manifest.digest,
                "lost": manifest.lost,
            }
        )
    else:
        say(f"Wrote {records:,} records of tenant {tenant} to {file}", f"digest {manifest.digest}")
    exit_if_lacking(manifest.lost)
