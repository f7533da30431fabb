import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from concelier_pipeline.cli.options import DONE_WITH_PROBLEMS, THRESHOLD_TRIPPED, AsJson, AsOf, Tenant
from concelier_pipeline.cli.output import print_json, warn
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.severity import BANDS, band_of_word
from concelier_pipeline.queries.catalog import catalog_of
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.formats.sbom import Sbom

app = typer.Typer()


@app.command()
def match(
    purls: Annotated[
        list[str] | None, typer.Argument(metavar="[PURL]...", help="Such as pkg:pypi/django@4.2.1.", show_default=False)
    ] = None,
    sbom: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="CycloneDX or SPDX, as JSON; - is standard input.")
    ] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(
            metavar="BAND", help=f"Exit 4 on a finding of this band or above, or unrated: {', '.join(BANDS)}."
        ),
    ] = None,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Am I affected, and who says so? Check packages, or an SBOM."""
    from concelier_pipeline.queries import match as matching

    threshold = None if fail_on is None else band_of_word(fail_on)
    if fail_on is not None and threshold is None:
        raise UsageError(f"--fail-on takes one of {', '.join(BANDS)}, not {fail_on[:40]!r}")
    if not purls and not sbom:
        raise UsageError("give a purl such as pkg:pypi/django@4.2.1, or --sbom FILE")
    documents = [_read(path) for path in sbom or ()]
    asked = [*(purls or ()), *(purl for document in documents for purl in document.purls)]
    with open_store(load_settings(), tenant) as store, store.snapshot():
        report = matching.match(catalog_of(store, as_of), asked, (one for d in documents for one in d.unusable))

    if as_json:
        print_json(report)
    else:
        from concelier_pipeline.cli.match_page import print_report

        print_report(report)
    for notice in report.notices:
        warn(f"notice: {notice}")
    if threshold and (failing := sum(finding.reaches(threshold) for finding in report.findings)):
        warn(f"--fail-on {threshold}: tripped by {failing:,} of the findings")
        raise typer.Exit(THRESHOLD_TRIPPED)
    if threshold and not report.checked:
        warn(f"--fail-on {threshold}: nothing could be checked")
        raise typer.Exit(DONE_WITH_PROBLEMS)


def _read(path: Path) -> "Sbom":
    from concelier_pipeline.formats.sbom import MAX_SBOM_BYTES, read_sbom

    if str(path) == "-":
        return read_sbom(sys.stdin.buffer.read(MAX_SBOM_BYTES + 1), "standard input")
    with path.open("rb") as file:
        return read_sbom(file.read(MAX_SBOM_BYTES + 1), str(path))
