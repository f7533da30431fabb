"""Presents the report of a back-test as a table."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.shapes import Time
from concelier_pipeline.queries.backtest.report import BacktestReport
from concelier_pipeline.queries.tables.columns import Words


class BacktestLine(NamedTuple):
    purl: str
    linkset: str | None = None
    title: str | None = None
    verdict: str | None = None
    source: str | None = None
    # These five columns are about the source and the flaw, and so are the same in each of the source's periods.
    first_affected_at: Time = None
    affected_by: Time = None
    days_later: int | None = None
    is_lower_bound: bool | None = None
    missed: bool | None = None
    state: str | None = None
    since: Time = None
    until: Time = None
    is_dated: bool | None = None
    records: Words = ()
    # Why the component could not be checked.
    reason: str | None = None


def backtest_lines(report: BacktestReport) -> Iterator[BacktestLine]:
    for flaw in report.flaws:
        for calls in flaw.sources:
            for period in calls.periods:
                yield BacktestLine(
                    purl=flaw.purl,
                    linkset=flaw.advisory_id,
                    title=flaw.title,
                    verdict=flaw.verdict,
                    source=calls.source,
                    first_affected_at=calls.first_affected_at,
                    affected_by=calls.affected_by,
                    days_later=calls.days_later,
                    is_lower_bound=calls.is_lower_bound,
                    missed=calls.missed,
                    state=period.state,
                    since=period.since,
                    until=period.until,
                    is_dated=period.is_dated,
                    records=period.records,
                )
    for unchecked in report.unchecked:
        yield BacktestLine(unchecked.component, verdict="unchecked", state="unchecked", reason=unchecked.reason)
