"""`concelier match`: checks packages or SBOMs against a tenant's advisories."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from concelier_pipeline.cli.options import (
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
from concelier_pipeline.model.files import path_text
from concelier_pipeline.queries.gate.result import THRESHOLDS, GateRule, gate_rule
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings

if TYPE_CHECKING:
    from concelier_pipeline.queries.gate.sent_files import SentFiles
    from concelier_pipeline.queries.match.report import MatchReport

app = typer.Typer()

_GATE, _SHOWN = "The gate", "What the text report shows. The gate counts every finding all the same."


class ReportFormat(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"


@app.command()
def match(
    purls: Purls = None,
    sbom: SbomFiles = None,
    watch: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Apply the VEX statements and judgments of this watched product. If you give no packages, its "
            "stored SBOM is checked.",
        ),
    ] = None,
    server: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Ask this Concelier server, with the token in CONCELIER_TOKEN. This machine then needs no advisories.",
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="THRESHOLD",
            help=f"Exit with status 4 if a finding reaches this threshold: {', '.join(THRESHOLDS)}. "
            "A severity band also catches the higher bands and unrated findings, so `none`, the lowest band, fails on "
            "every finding. `exploited` catches the flaws that are known to be exploited. May be repeated.",
            rich_help_panel=_GATE,
        ),
    ] = None,
    only_fixable: Annotated[
        bool,
        Option(
            "--only-fixable",
            help="With --fail-on: count only the findings that have a fixed version.",
            rich_help_panel=_GATE,
        ),
    ] = False,
    only_new: Annotated[
        bool,
        Option(
            "--only-new",
            help="With --fail-on and --watch: count only the findings that the watched product does not have yet, or"
            " that have become worse.",
            rich_help_panel=_GATE,
        ),
    ] = False,
    allow_unchecked: Annotated[
        bool,
        Option(
            "--allow-unchecked",
            help="With --fail-on: pass even if some packages could not be checked, or a feed is out of date.",
            rich_help_panel=_GATE,
        ),
    ] = False,
    show_band: Annotated[
        str | None,
        Option(
            metavar="BAND",
            help="Show only the findings of this severity band or above. Give `unrated` for the findings that have "
            "no rating.",
            rich_help_panel=_SHOWN,
        ),
    ] = None,
    show_fixable: Annotated[
        bool, Option("--show-fixable", help="Show only the findings that have a fixed version.", rich_help_panel=_SHOWN)
    ] = False,
    show_exploited: Annotated[
        bool,
        Option(
            "--show-exploited", help="Show only the findings that are known to be exploited.", rich_help_panel=_SHOWN
        ),
    ] = False,
    show_text: Annotated[
        str | None,
        Option(
            metavar="WORDS",
            help="Show only the findings with these words in their package, id or title.",
            rich_help_panel=_SHOWN,
        ),
    ] = None,
    vex: VexFiles = None,
    product: Product = None,
    form: Annotated[ReportFormat, Option("--format", help="The format of the report.")] = ReportFormat.text,
    locate_in: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="For SARIF: point at lines of this lockfile or Dockerfile, so that a pull request shows the findings.",
            dir_okay=False,
        ),
    ] = None,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Find the flaws that affect packages or an SBOM, and show what each source says."""
    from concelier_pipeline.cli.render.match import print_report, warn_of_gaps, warn_of_gate
    from concelier_pipeline.formats.vex import vex_bytes
    from concelier_pipeline.queries.gate.sent_files import SentFile, SentFiles
    from concelier_pipeline.queries.match.triage import finding_filter

    rule = gate_rule(fail_on or (), only_fixable, only_new, allow_unchecked)
    shown = finding_filter(show_band, show_fixable, show_exploited, show_text)
    form = ReportFormat.json if as_json and form is ReportFormat.text else form
    if shown.is_set and form is not ReportFormat.text:
        raise UsageError("the --show options filter the text report; JSON and SARIF always have every finding")
    if locate_in and form is not ReportFormat.sarif:
        raise UsageError("--locate-in is for --format sarif")
    if watch is None or purls:
        require_packages(purls, sbom)
    sent = SentFiles(
        purls=purls or [],
        sbom_files=[SentFile(path_text(name), data) for name, data in map(sbom_input, sbom or ())],
        vex_files=[SentFile(path_text(path), vex_bytes(path)) for path in vex or ()],
        product=product,
    )
    if server is None:
        report = _check_here(sent, watch, rule, as_of, tenant)
    else:
        from concelier_pipeline.cli.remote_match import check_on_server

        report = check_on_server(server, sent, watch, rule, as_of, tenant)
    if form is ReportFormat.sarif:
        from concelier_pipeline.queries.match.sarif import sarif_of
        from concelier_pipeline.queries.match.sarif_locations import SourceFile

        given = zip(sbom or (), sent.sbom_files, strict=True)
        sboms = [SourceFile(os.path.relpath(path), file.data) for path, file in given if str(path) != "-"]
        committed = [SourceFile(os.path.relpath(path), path.read_bytes()) for path in locate_in or ()]
        print_json(sarif_of(report, sboms or [SourceFile("sbom")], committed))
    elif form is ReportFormat.json:
        print_json(report)
    else:
        print_report(report, shown)
    if report.unused_vex and form is not ReportFormat.text:
        warn(f"notice: VEX statements that apply to nothing: {len(report.unused_vex):,}")
    warn_of_gaps(report.notices, report.stale_feeds, tenant)
    if report.gate:
        warn_of_gate(report.gate)
        raise typer.Exit(report.gate.exit_status)


def _check_here(
    sent: "SentFiles", watch: str | None, rule: GateRule | None, as_of: str | None, tenant: str
) -> "MatchReport":
    from concelier_pipeline.queries.gate.checking import CheckRequest, check
    from concelier_pipeline.snapshot.catalog import catalog_of
    from concelier_pipeline.store.opening import open_store

    settings, request = load_settings(), CheckRequest(sent.purls, sent.sboms(), sent.vex(), watch, rule)
    with open_store(settings, tenant) as store, store.snapshot():
        return check(catalog_of(store, as_of), settings, request)
