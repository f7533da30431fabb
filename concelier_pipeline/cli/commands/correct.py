"""`concelier correct`: states the tenant's own range for one package of a flaw, or withdraws it."""

import getpass
from typing import Annotated

import typer
from typer import Argument, Option

from concelier_pipeline.cli.options import AsJson, Author, SeenDryRun, Tenant, why_or_placeholder
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def correct(
    flaw: Annotated[str, Argument(help="Any id of the flaw.", show_default=False)],
    purl: Annotated[str, Argument(help="The package, without a version, such as pkg:pypi/salt.", show_default=False)],
    why: Annotated[
        str | None,
        Option(help="The reason in words, for whoever reads the correction later. Optional in a dry run."),
    ] = None,
    affected_range: Annotated[
        str | None, Option("--range", metavar="VERS", help="All affected versions, as in 'vers:pypi/>=1.0|<1.4.2'.")
    ] = None,
    not_affected: Annotated[
        bool, Option("--not-affected", help="State that no version of the package is affected.")
    ] = False,
    withdraw: Annotated[bool, Option("--withdraw", help="Withdraw the correction of this package.")] = False,
    author: Author = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would change.")] = False,
    seen: SeenDryRun = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """State which versions of a package have a flaw, in place of what the sources say.

    The correction holds until a source changes its claim.
    """
    from concelier_pipeline.cli.render.corrections import corrected_lines
    from concelier_pipeline.operations import correct as correcting

    why = why_or_placeholder(why, dry_run)
    author, settings = author or getpass.getuser(), load_settings()
    request = correcting.CorrectionRequest(flaw, purl, why, author, affected_range, not_affected, withdraw)
    with open_store(settings, tenant) as store:
        corrected = correcting.correct(store, settings, request, seen, dry_run)
    if as_json:
        print_json(corrected)
    else:
        say(*corrected_lines(corrected, dry_run))
