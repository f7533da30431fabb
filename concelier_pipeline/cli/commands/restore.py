"""`concelier restore`: rebuilds a tenant from a dump."""

from pathlib import Path
from typing import Annotated

import typer

from concelier_pipeline.cli.commands.dump import exit_if_lacking
from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, AsJson
from concelier_pipeline.cli.render.output import print_json, say, warn
from concelier_pipeline.cli.render.progress import progress_bar
from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.operations import restore as restoring
from concelier_pipeline.operations.dump_format import RECORDS
from concelier_pipeline.settings import SETTINGS_FILE, adopt_policy, load_settings
from concelier_pipeline.stages.run import open_run

app = typer.Typer()


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="The file that `concelier dump` wrote.", dir_okay=False, exists=True)],
    tenant: Annotated[
        str | None,
        typer.Option(help="The tenant that you expect the dump to hold. A dump of another tenant is refused."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a dump, and rebuild its tenant from it. No event is sent again."""
    with progress_bar():
        manifest = restoring.checked_manifest(file)
        if tenant not in (None, manifest.tenant):
            raise UsageError(f"this is a dump of tenant {manifest.tenant!r}, whose name is part of its ids and events")
        with open_run(load_settings(), manifest.tenant, "restore") as run:
            state = restoring.restore(run, file, manifest)
    digest = state.digest
    if not adopt_policy(run.settings, manifest.tenant, state.linked_policy):
        warn(f"{SETTINGS_FILE} gives this tenant another ranking than the dump's, and the next run will apply it.")
    records = manifest.files[RECORDS].rows
    if as_json:
        print_json({"tenant": manifest.tenant, "records": records, "digest": digest})
    else:
        say(f"Restored {records:,} records as tenant {manifest.tenant}", f"digest {digest}")
    exit_if_lacking(manifest.lost)
    if digest == manifest.digest:
        return
    if (manifest.reader_version, manifest.rules_version) != (READER_VERSION, RULES_VERSION):
        warn(f"The dump's digest was {manifest.digest}. Its release read or linked some records otherwise.")
    else:
        warn(f"The dump's digest was {manifest.digest}, although it was made under the same rules. Please report this.")
        raise typer.Exit(DONE_WITH_PROBLEMS)
