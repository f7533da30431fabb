"""`concelier worker`: runs a Celery worker, which executes the steps of runs."""

from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.settings import load_settings

app = typer.Typer()


@app.command()
def worker(
    slots: Annotated[
        int,
        typer.Option(min=1, help="The number of steps that the worker runs at once. Each step keeps one core busy."),
    ] = 2,
    as_json: AsJson = False,
) -> None:
    """Run a Celery worker until stopped. Workers are needed only to spread runs over several hosts."""
    from concelier_pipeline.defs.scale.servers import require_scale_out

    settings = load_settings()
    require_scale_out(settings)
    from concelier_pipeline.defs.scale.worker import work

    def announce(name: str) -> None:
        if as_json:
            print_json({"worker": name, "slots": slots})
        else:
            say(f"Worker {name} is ready. Ctrl-C stops it once its steps are done.")

    raise typer.Exit(work(settings, slots, announce))
