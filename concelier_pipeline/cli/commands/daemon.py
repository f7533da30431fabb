"""`concelier daemon`: runs Dagster's sensors and schedules, without the UI."""

import typer

from concelier_pipeline.cli.options import AsJson
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.files import make_folder
from concelier_pipeline.settings import load_settings

app = typer.Typer()


@app.command()
def daemon(as_json: AsJson = False) -> None:
    """Run the sensors and schedules for all tenants until stopped, with no web page."""
    from concelier_pipeline.defs.instance.services import run_daemon
    from concelier_pipeline.stages.observe.inbox.folder import inbox_root

    settings = load_settings()
    make_folder(settings.home, inbox := inbox_root(settings))

    def announce() -> None:
        if as_json:
            print_json({"inbox": str(inbox)})
        else:
            say(f"The daemon has started. Files dropped in {inbox / 'TENANT'} are ingested. Ctrl-C stops it.")

    run_daemon(settings, announce)
