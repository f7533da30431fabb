"""Findings for a person: under each package, the gravest first, with what each source says."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from rich.segment import Segment, Segments
from rich.style import Style

from concelier_pipeline.cli.linkset_page import BAND_STYLES
from concelier_pipeline.cli.output import console
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.text import printable
from concelier_pipeline.packages.identity import parse_query
from concelier_pipeline.packages.versions import next_above, scheme_of
from concelier_pipeline.queries.match_report import Finding, MatchClaim, MatchReport

_HEADINGS = ("Advisory", "Verdict", "Severity", "Fixed in", "Who says so")
_VERDICT_STYLES = {"affected": "red", "disputed": "bold yellow", "unknown": "cyan"}
_WIDEST_COLUMN = 40


def _cell(words: str, style: str = "") -> Segment:
    return Segment(printable(words), Style.parse(style) if style else None)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _gravity(finding: Finding) -> tuple[bool, int, int]:
    band = BANDS.index(finding.band) if finding.band else -1
    return finding.known_exploited, band, -list(_VERDICT_STYLES).index(finding.verdict)


def _fixes(finding: Finding) -> str:
    """Each record's first fix above the version asked about. The JSON has them all."""
    query = parse_query(finding.purl)
    scheme = scheme_of(query.package.key)
    fixes = (next_above(scheme, query.source_version or query.version, claim.fixed) for claim in finding.claims)
    return ", ".join(dict.fromkeys(filter(None, fixes))) or "-"


def _says(claim: MatchClaim) -> str:
    verdict = "silent" if claim.silent else "not affected" if claim.verdict == "unaffected" else claim.verdict
    places = ", ".join(claim.limited_to[:2]) + (f" and {len(claim.limited_to) - 2} more" * (len(claim.limited_to) > 2))
    notes = [
        places and f"in {places}",
        claim.case_folded and "in another letter case",
        not claim.silent and claim.reason,
    ]
    return verdict + "".join(f" ({note})" for note in notes if note)


def _who(finding: Finding) -> list[str]:
    sides: dict[str, dict[str, None]] = {}
    records = Counter(claim.source for claim in finding.claims)
    for claim in finding.claims:
        sides.setdefault(_says(claim), {})[claim.source if records[claim.source] == 1 else claim.advisory_id] = None
    for claim in finding.bundles:
        sides.setdefault("affected by this or another flaw that it bundles", {})[claim.advisory_id] = None
    return [", ".join(names) + f": {says}" * (list(sides) != ["affected"]) for says, names in sides.items()]


def _rows(finding: Finding) -> Iterator[list[Segment]]:
    band = finding.band or "unrated"
    first, *others = map(_cell, _who(finding))
    yield [
        _cell(finding.advisory_id),
        _cell(finding.verdict, _VERDICT_STYLES[finding.verdict]),
        _cell(f"{band} EXPLOITED", "bold red") if finding.known_exploited else _cell(band, BAND_STYLES.get(band, "")),
        _cell(_fixes(finding)),
        first,
    ]
    yield from ([*(_cell("") for _ in _HEADINGS[1:]), other] for other in others)


def _table(findings: Sequence[Finding]) -> Iterator[list[Segment]]:
    """Laid out here, since all packages share the columns, and Rich's table takes seconds for a large SBOM."""
    groups = [sorted(own, key=_gravity, reverse=True) for _, own in groupby(findings, lambda finding: finding.purl)]
    groups.sort(key=lambda group: _gravity(group[0]), reverse=True)
    headings = [_cell(heading, "dim") for heading in _HEADINGS]
    blocks = [[headings, *(row for finding in group for row in _rows(finding))] for group in groups]
    columns = zip(*(row for block in blocks for row in block), strict=True)
    widths = [min(max(cell.cell_length for cell in column), _WIDEST_COLUMN) for column in columns]
    for group, block in zip(groups, blocks, strict=True):
        yield [_cell(group[0].purl, "bold")]
        for *cells, last in block:
            gaps = (
                Segment(" " * max(width - cell.cell_length + 2, 2)) for cell, width in zip(cells, widths, strict=False)
            )
            yield [Segment("  "), *chain.from_iterable(zip(cells, gaps, strict=True)), last]
        yield []


def _summary(report: MatchReport) -> Segment:
    rest = f"{_count(report.checked, 'package')} checked"
    if report.unchecked:
        rest += f", {len(report.unchecked):,} not checked"
    if not report.findings:
        return _cell(f"No findings; {rest}.", "yellow" if report.unchecked else "green")
    counts = Counter(finding.verdict for finding in report.findings)
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in sorted(counts)]
    if exploited := sum(finding.known_exploited for finding in report.findings):
        parts.append(f"{exploited:,} known exploited")
    return _cell(f"{_count(len(report.findings), 'finding')} ({', '.join(parts)}); {rest}.", "bold")


def _lines(report: MatchReport) -> Iterator[list[Segment]]:
    yield from _table(report.findings)
    if report.unchecked:
        yield [_cell("Not checked", "bold yellow")]
        yield from ([_cell(f"  {one.component}: {one.reason}")] for one in report.unchecked)
        yield []
    yield [_summary(report)]


def print_report(report: MatchReport) -> None:
    console().print(Segments(part for line in _lines(report) for part in (*line, Segment.line())), crop=False)
