"""`concelier match`: checks packages or SBOMs against a tenant's advisories."""

import os
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from concelier_pipeline.cli.options import (
    DONE_WITH_PROBLEMS,
    THRESHOLD_TRIPPED,
    AsJson,
    AsOf,
    Product,
    Purls,
    SbomFiles,
    Tenant,
    VexFiles,
    require_packages,
    sbom_input,
)
from concelier_pipeline.cli.render.output import print_json, warn
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.severity import BANDS, band_of_word
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.queries.match.report import MatchReport

app = typer.Typer()

_MOST_REASONS = 10


class ReportFormat(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"


@app.command()
def match(
    purls: Purls = None,
    sbom: SbomFiles = None,
    fail_on: Annotated[
        str | None,
        typer.Option(
            metavar="BAND", help=f"Exit 4 on a finding of this band or above, or unrated: {', '.join(BANDS)}."
        ),
    ] = None,
    allow_unchecked: Annotated[
        bool, typer.Option("--allow-unchecked", help="With --fail-on: pass uncovered packages and stale feeds.")
    ] = False,
    vex: VexFiles = None,
    product: Product = None,
    form: Annotated[ReportFormat, typer.Option("--format")] = ReportFormat.text,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Am I affected, and who says so? Check packages, or an SBOM."""
    from concelier_pipeline.cli.render.match import print_report, warn_of_gaps
    from concelier_pipeline.formats.sbom import read_sbom
    from concelier_pipeline.formats.vex import read_vex_file
    from concelier_pipeline.queries.match import matching
    from concelier_pipeline.queries.match.vex import Vex

    threshold = None if fail_on is None else band_of_word(fail_on)
    if fail_on is not None and threshold is None:
        raise UsageError(f"--fail-on takes one of {', '.join(BANDS)}, not {fail_on[:40]!r}")
    require_packages(purls, sbom)
    settings, files = load_settings(), [(path, sbom_input(path)) for path in sbom or ()]
    sboms = [read_sbom(data, name) for _, (name, data) in files]
    vex_statements = Vex([statement for path in vex or () for statement in read_vex_file(path)], product)
    with open_store(settings, tenant) as store, store.snapshot():
        report = matching.match(catalog_of(store, as_of), settings, purls or (), sboms, vex=vex_statements)
    if form is ReportFormat.sarif:
        from concelier_pipeline.queries.match.sarif import SourceFile, sarif_of

        source_files = [SourceFile(os.path.relpath(path), data) for path, (_, data) in files if str(path) != "-"]
        print_json(sarif_of(report, source_files or [SourceFile("sbom")]))
    elif as_json or form is ReportFormat.json:
        print_json(report)
    else:
        print_report(report)
    if report.unused_vex and (as_json or form is not ReportFormat.text):
        warn(f"notice: VEX statements that apply to nothing: {len(report.unused_vex):,}")
    warn_of_gaps(report.notices, report.stale_feeds, tenant)
    if threshold:
        _apply_gate(report, threshold, allow_unchecked)


def _apply_gate(report: "MatchReport", threshold: str, allow_unchecked: bool) -> None:
    """Applies `--fail-on`: exits with status 4 if a finding reaches the threshold.

    Otherwise it exits with status 3 if the check had gaps, such as a stale feed, unless `allow_unchecked` is set.
    """
    gaps = []
    if not allow_unchecked:
        reasons = Counter(unchecked.reason for unchecked in report.unchecked if unchecked.fails_gate)
        gaps = [f"{count:,} not checked: {reason}" for reason, count in reasons.most_common(_MOST_REASONS)]
        gaps += [f"the feed {feed.name} is past its age limit" for feed in report.stale_feeds]
        gaps = gaps or ([] if report.checked else ["nothing could be checked"])
    for gap in gaps:
        warn(f"--fail-on {threshold}: {gap}")
    if failing := sum(finding.reaches(threshold) for finding in report.findings):
        warn(f"--fail-on {threshold}: tripped by {failing:,} of the findings")
        raise typer.Exit(THRESHOLD_TRIPPED)
    if gaps:
        warn("--allow-unchecked passes all the same.")
        raise typer.Exit(DONE_WITH_PROBLEMS)
