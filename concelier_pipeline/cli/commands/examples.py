"""`concelier examples`: writes the invented data that the tutorials use."""

from pathlib import Path
from typing import Annotated

import typer

from concelier_pipeline.cli.options import AsJson
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.examples.folder import write_examples
from concelier_pipeline.model.files import path_text

app = typer.Typer()


@app.command()
def examples(
    folder: Annotated[Path, typer.Argument(help="The folder to create. It must not exist yet.")] = Path("examples"),
    as_json: AsJson = False,
) -> None:
    """Write the tutorials' invented advisories, git histories and SBOMs into a folder."""
    written = {path_text(folder / name): description for name, description in write_examples(folder).items()}
    if as_json:
        print_json(written)
    else:
        width = max(map(len, written))
        say(*(f"{path:<{width}}  {description}" for path, description in written.items()))
