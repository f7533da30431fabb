"""Formats a report for the terminal: totals, what to fix first, and each package's findings with who says so."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from rich.segment import Segment, Segments
from rich.style import Style

from concelier_pipeline.cli.render.decision_line import decision_line
from concelier_pipeline.cli.render.output import BAND_STYLES, console, warn
from concelier_pipeline.model.backfill import is_repository
from concelier_pipeline.model.text import counted, first_few, listed, percent, printable, shortened
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.queries.gate.result import GateResult
from concelier_pipeline.queries.match.report import (
    Finding,
    MatchClaim,
    MatchReport,
    StaleFeed,
    Unchecked,
    UnusedVex,
)
from concelier_pipeline.queries.match.triage import (
    MOST_UPGRADES,
    NO_FILTER,
    FindingFilter,
    FlawRow,
    PackageGroup,
    Triage,
    triage,
)

_HEADINGS = ("Advisory", "Verdict", "Severity", "Fixed in", "Who says so")
_VERDICT_STYLES = {"affected": "red", "disputed": "bold yellow", "unknown": "cyan"}
_WIDEST_COLUMN = 40
_WIDEST_TITLE = 110
_MOST_NAMED, _MOST_TRIPPING = 3, 10


def cell(words: str, style: str = "") -> Segment:
    return Segment(printable(words), Style.parse(style) if style else None)


def _fixes(finding: Finding) -> str:
    """Returns each record's first fixed version above the checked version. The JSON report has every fixed version."""
    claims = finding.owner_claims or finding.claims
    return ", ".join(dict.fromkeys(claim.next_fix for claim in claims if claim.next_fix)) or "-"


def _remarks(finding: Finding) -> str:
    deciding = [severity for severity in finding.severities if severity.decides]
    others = {
        f"{severity.band} by {severity.source}": None
        for severity in finding.severities
        if severity.band != finding.band
    }
    remarks = [
        finding.epss and f"EPSS {percent(finding.epss.score)}",
        finding.cve_status and f"the CVE is {'tagged as ' * (finding.cve_status == 'disputed')}{finding.cve_status}",
        finding.errata and f"fixed by {', '.join(finding.errata)}",
        deciding and others and f"{finding.band} by the distribution, {', '.join(others)}",
        ", ".join(finding.conflicts),
    ]
    return "; ".join(remark for remark in remarks if remark)


def _claim_text(claim: MatchClaim) -> str:
    verdict = "silent" if claim.silent else "not affected" if claim.verdict == "unaffected" else claim.verdict
    places = ", ".join(claim.limited_to[:2]) + (f" and {len(claim.limited_to) - 2} more" * (len(claim.limited_to) > 2))
    notes = [
        places and f"in {places}",
        claim.case_folded and "in another letter case",
        not claim.silent and claim.reason,
        claim.overruled and "overruled",
    ]
    return verdict + "".join(f" ({note})" for note in notes if note)


def _sources_by_verdict(finding: Finding, with_verdict: bool = False) -> list[str]:
    sides: dict[str, dict[str, None]] = {}
    records = Counter(claim.source for claim in finding.claims)
    for claim in finding.claims:
        sides.setdefault(_claim_text(claim), {})[claim.source if records[claim.source] == 1 else claim.advisory_id] = (
            None
        )
    for claim in finding.bundles:
        sides.setdefault("affected by this or another flaw that it bundles", {})[claim.advisory_id] = None
    with_verdict = with_verdict or list(sides) != ["affected"]
    return [", ".join(names) + f": {says}" * with_verdict for says, names in sides.items()]


def _only_in(group: PackageGroup, purls: list[str]) -> str:
    return f"only in {listed(names, _MOST_NAMED)}" if (names := group.only_in(purls)) else ""


def _rows(group: PackageGroup, row: FlawRow) -> Iterator[list[Segment]]:
    finding = row.finding
    band = finding.band or "unrated"
    first, *others = map(cell, _sources_by_verdict(finding))
    yield [
        cell(finding.advisory_id),
        cell(finding.verdict, _VERDICT_STYLES[finding.verdict]),
        cell(f"{band} EXPLOITED", "bold red") if finding.known_exploited else cell(band, BAND_STYLES.get(band, "")),
        cell(_fixes(finding)),
        first,
    ]
    yield from ([*(cell("") for _ in _HEADINGS[1:]), other] for other in others)
    # A row that has only one cell spans all the columns.
    if title := finding.title:
        yield [cell(f"  {shortened(title, _WIDEST_TITLE)}", "dim")]
    if remarks := "; ".join(filter(None, (_only_in(group, row.purls), _remarks(finding)))):
        yield [cell(f"  {remarks}", "dim")]
    yield from ([cell(f"  {line}", "green")] for line in _judgments(finding))


def _judgments(finding: Finding) -> list[str]:
    remarks = finding.packaging, finding.vex.in_words if finding.vex else None
    return [
        *(stated.in_words for stated in finding.corrections),
        *map(decision_line, finding.decisions),
        *filter(None, remarks),
    ]


def aligned(blocks: list[list[list[Segment]]]) -> list[list[list[Segment]]]:
    """Indents the rows of each block, and pads their cells so that all blocks share the same column widths.

    A row that has only one cell spans all the columns. Rich's own table would take seconds for a large SBOM.
    """
    columns = zip(*(row for block in blocks for row in block if len(row) > 1), strict=True)
    widths = [min(max(part.cell_length for part in column), _WIDEST_COLUMN) for column in columns]

    def padded(row: list[Segment]) -> list[Segment]:
        *parts, last = row
        gaps = (Segment(" " * max(width - part.cell_length + 2, 2)) for part, width in zip(parts, widths, strict=False))
        return [Segment("  "), *chain.from_iterable(zip(parts, gaps, strict=True)), last]

    return [list(map(padded, block)) for block in blocks]


def _table(groups: list[PackageGroup]) -> Iterator[list[Segment]]:
    """Yields the rows of the findings' table, with a block for each package or source package."""
    headings = [cell(heading, "dim") for heading in _HEADINGS]
    blocks = aligned([[headings, *(line for row in group.rows for line in _rows(group, row))] for group in groups])
    for group, block in zip(groups, blocks, strict=True):
        first = group.rows[0].finding
        if first.source_package:
            yield [cell(group.name, "bold")]
            yield from ([cell(f"  {readable_purl(purl)}", "dim")] for purl in group.purls)
        else:
            yield [
                cell(readable_purl(first.purl), "bold"),
                cell("  matched by CPE" * (first.matched_by == "cpe"), "yellow"),
            ]
        yield from block
        for advice, purls in group.advice.items():
            only_in = _only_in(group, purls)
            yield [cell(f"  {advice}", "bold"), cell(f" ({only_in})" * bool(only_in), "dim")]
        yield []


def _lead(report: MatchReport, arranged: Triage) -> Iterator[list[Segment]]:
    """Yields what was checked, the totals, and the upgrades that remove the most serious flaws."""
    yield from ([cell(line, "dim")] for line in report.subject_in_words)
    if report.findings:
        totals = arranged.totals
        yield [
            cell(f"{counted(totals.count, 'finding')} of {counted(arranged.flaws, 'flaw')}: {totals.in_words}", "bold")
        ]
        yield [cell(f"With a fix: {arranged.fixable:,}. With no known fix: {totals.count - arranged.fixable:,}.")]
    if report.findings or report.subject_in_words:
        yield []
    # The advice under a single package already says all that a list of upgrades would say.
    if report.fix_first and report.has_several_packages:
        headings = [cell(heading, "dim") for heading in ("Package", "Upgrade to", "Findings", "Flaws that it removes")]
        rows = [
            [cell(upgrade.package), cell(upgrade.to), cell(f"{upgrade.findings:,}"), cell(upgrade.flaws.in_words)]
            for upgrade in report.fix_first[:MOST_UPGRADES]
        ]
        yield [cell("Fix first", "bold")]
        yield from aligned([[headings, *rows]])[0]
        if others := report.fix_first[MOST_UPGRADES:]:
            removed = counted(sum(upgrade.findings for upgrade in others), "finding")
            yield [cell(f"  and {len(others):,} more, for {removed}", "dim")]
        yield []


def _summary(report: MatchReport) -> Segment:
    rest = f"{counted(report.checked, 'package')} checked"
    if report.suppressed:
        rest = f"{len(report.suppressed):,} suppressed; {rest}"
    if report.unchecked:
        rest += f", {len(report.unchecked):,} not checked"
    if report.not_packages:
        rest += f"; {counted(report.not_packages, 'other component')}, such as files"
    if not report.checked and not report.findings:
        return cell(f"Nothing could be checked; {rest}.", "yellow")
    if not report.findings:
        return cell(f"No findings; {rest}.", "yellow" if report.unchecked else "green")
    counts = Counter(finding.verdict for finding in report.findings)
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in sorted(counts)]
    if exploited := sum(finding.known_exploited for finding in report.findings):
        parts.append(f"{exploited:,} known exploited")
    return cell(f"{counted(len(report.findings), 'finding')} ({', '.join(parts)}); {rest}.", "bold")


def _suppressed(findings: Sequence[Finding]) -> Iterator[list[Segment]]:
    yield [cell("Suppressed", "bold")]
    # Findings of one package that are suppressed for the same reasons share their lines. For example, all the
    # kernel's flaws are suppressed in a package of kernel headers for one reason.
    flaws_by_reasons: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for finding in findings:
        label = "Upstream" if finding.owner_claims else "Claims" if finding.cleared_by_correction else None
        upstream = [f"{label}: {'; '.join(_sources_by_verdict(finding, with_verdict=True))}"] if label else []
        flaws_by_reasons.setdefault((finding.purl, (*_judgments(finding), *upstream)), []).append(finding.advisory_id)
    for (purl, reasons), flaws in flaws_by_reasons.items():
        yield [cell(f"  {listed(flaws, _MOST_NAMED)} in {readable_purl(purl)}")]
        yield from ([cell(f"    {line}", "dim")] for line in reasons)
    yield []


def _unused(statements: Sequence[UnusedVex]) -> Iterator[list[Segment]]:
    by_cause: dict[tuple[str, str], list[str]] = {}
    for statement in statements:
        by_cause.setdefault((statement.document, statement.cause), []).append(
            f"{statement.advisory_id} for {', '.join(map(readable_purl, statement.products))}"
        )
    yield [cell("VEX statements that apply to nothing", "bold yellow")]
    for (document, cause), names in by_cause.items():
        yield [cell(f"  {len(names):,} in {document}: {cause}")]
        yield from ([cell(f"    {name}", "dim")] for name in first_few(names, _MOST_NAMED))
    yield []


def unchecked_lines(components: Sequence[Unchecked]) -> Iterator[list[Segment]]:
    by_reason: dict[str, list[str]] = {}
    for unchecked in sorted(components, key=lambda unchecked: not unchecked.fails_gate):
        by_reason.setdefault(unchecked.reason, []).append(unchecked.component)
    yield [cell("Not checked", "bold yellow")]
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MOST_NAMED:,} more, which --json lists" if len(names) > _MOST_NAMED else ""
        yield [cell(f"  {len(names):,}: {reason}")]
        examples = ", ".join(readable_purl(name).partition("?")[0] for name in names[:_MOST_NAMED])
        yield [cell(f"    {examples}{more}", "dim")]
    yield []


def _lines(report: MatchReport, shown: FindingFilter) -> Iterator[list[Segment]]:
    arranged = triage(report, shown)
    yield from _lead(report, arranged)
    yield from _table(arranged.groups)
    if shown.is_set:
        yield from ([cell(arranged.hidden_in_words, "yellow")], [])
    if report.suppressed:
        yield from _suppressed(report.suppressed)
    if report.unused_vex:
        yield from _unused(report.unused_vex)
    if report.unchecked:
        yield from unchecked_lines(report.unchecked)
    yield from ([cell(coverage.in_words, "dim")] for coverage in report.coverage)
    yield [_summary(report)]


def print_lines(lines: Iterable[list[Segment]]) -> None:
    console().print(Segments(part for line in lines for part in (*line, Segment.line())), crop=False)


def print_report(report: MatchReport, shown: FindingFilter = NO_FILTER) -> None:
    print_lines(_lines(report, shown))


def warn_of_gate(gate: GateResult) -> None:
    """Says why a gate failed, and what its options let through."""
    name = f"--fail-on {','.join(gate.rule.fail_on)}"
    for number, cause in enumerate(gate.causes or ["passed"]):
        warn(f"{name}: {cause}")
        for finding in gate.findings[:_MOST_TRIPPING] if number == 0 else ():
            remarks = "; ".join(filter(None, (finding.cause if finding.cause != "band" else None, finding.new_because)))
            warn(f"  {finding.advisory_id} in {readable_purl(finding.purl)}" + f" ({remarks})" * bool(remarks))
        if number == 0 and gate.tripped > _MOST_TRIPPING:
            warn(f"  and {gate.tripped - _MOST_TRIPPING:,} more, which --json lists")
    if gate.not_fixable:
        warn(f"--only-fixable let through {counted(gate.not_fixable, 'finding')} with no known fix.")
    if gate.not_new:
        warn(f"--only-new let through {counted(gate.not_new, 'finding')} that the watch already has.")
    if not gate.tripped and gate.gaps and all(gap.can_be_allowed for gap in gate.gaps):
        warn("--allow-unchecked passes all the same.")


def warn_of_gaps(notices: Sequence[str], stale_feeds: Sequence[StaleFeed], tenant: str) -> None:
    for notice in notices:
        warn(f"notice: {notice}")
    for feed in stale_feeds:
        since = f"last succeeded at {feed.last_success[:19]}Z" if feed.last_success else "has never succeeded"
        advice = f"`concelier run --feed {shlex.quote(feed.name)} --tenant {tenant}`"
        if is_repository(feed.name):
            advice = f"`concelier backfill --tenant {tenant}` continues a backfill, and after that use `concelier run`"
        warn(f"stale: the feed {feed.name} {since}; {advice}")
