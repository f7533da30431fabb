"""Formats a back-test for the terminal: each package's flaws with each source's calls, and then the totals."""

from collections.abc import Iterator
from itertools import groupby

from rich.segment import Segment

from concelier_pipeline.cli.render.match import aligned, cell, print_lines, unchecked_lines
from concelier_pipeline.cli.render.output import console, table, text
from concelier_pipeline.model.text import counted
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.queries.backtest.report import BacktestReport, FlawBacktest

_HEADINGS = ("Advisory", "Verdict", "Source", "First called affected", "Later by", "Otherwise")
_TOTALS = ("Source", "Caught>", "Date unknown>", "Another was earlier>", "By a median of>", "Missed>", "Called safe>")


def _rows(flaw: FlawBacktest) -> Iterator[list[Segment]]:
    lead = [cell(flaw.advisory_id), cell(flaw.verdict or "closed", "" if flaw.verdict else "dim")]
    for calls in flaw.sources:
        was_cleared = any(period.state == "cleared" for period in calls.periods)
        yield [
            *lead,
            cell(calls.source),
            cell(calls.in_words, "red" if calls.missed else ""),
            cell(calls.lag_in_words),
            cell("; ".join(calls.remarks), "yellow" if was_cleared else "dim"),
        ]
        lead = [cell(""), cell("")]


def _lines(report: BacktestReport) -> Iterator[list[Segment]]:
    for purl, flaws in groupby(report.flaws, lambda flaw: flaw.purl):
        rows = [[cell(heading, "dim") for heading in _HEADINGS], *(row for flaw in flaws for row in _rows(flaw))]
        yield from ([cell(readable_purl(purl), "bold")], *aligned([rows])[0], [])
    if report.unchecked:
        yield from unchecked_lines(report.unchecked)


def _summary(report: BacktestReport) -> str:
    rest = f"{counted(report.checked, 'package')} checked"
    rest += f", {len(report.unchecked):,} not checked" * bool(report.unchecked)
    if not report.flaws:
        return f"No findings at any time; {rest}." if report.checked else f"Nothing could be checked; {rest}."
    standing = sum(flaw.is_called_affected for flaw in report.flaws)
    return f"{counted(len(report.flaws), 'finding')} over time, {standing:,} of them still called affected; {rest}."


def print_backtest(report: BacktestReport) -> None:
    print_lines(_lines(report))
    if report.sources:
        totals = table(*_TOTALS)
        for source in report.sources:
            counts = source.caught, source.undated, source.later, source.lag_in_words, source.missed, source.cleared
            totals.add_row(text(source.source), *map(text, counts))
        console().print(totals, "")
    console().print(text(_summary(report), "bold"))
