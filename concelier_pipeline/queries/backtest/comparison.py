"""Compares the sources of a back-test: which was first on each flaw, and how each did over all the flaws."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from concelier_pipeline.model.times import calendar_days
from concelier_pipeline.queries.backtest.report import FlawBacktest, Period, SourceCalls, SourceTotals
from concelier_pipeline.queries.history.spans import HistorySpan, whole_span


def compared(periods: Mapping[str, Sequence[Period]]) -> tuple[SourceCalls, ...]:
    """Returns each source's calls on one flaw, the earliest source first. `periods` is by source."""
    first_calls = {
        source: first
        for source, of_source in periods.items()
        if (first := next((period for period in of_source if period.state == "affected"), None))
    }
    calls = [_calls(source, periods[source], first_calls) for source in periods]
    return tuple(sorted(calls, key=lambda call: (not call.affected_by, call.affected_by or "", call.source)))


def _calls(source: str, periods: Sequence[Period], first_calls: Mapping[str, Period]) -> SourceCalls:
    own, earliest = first_calls.get(source), min((call.since for call in first_calls.values()), default=None)
    if not (own and earliest):
        missed = earliest is not None and _span(periods).reaches(earliest)
        return SourceCalls(source, None, None, None, False, missed, tuple(periods))
    if not own.is_dated:
        return SourceCalls(source, None, own.since, None, False, False, tuple(periods))
    days = calendar_days(earliest, own.since)
    # A call without a date may have been made on any earlier day. So no other source is known to have been first.
    has_undated = not all(call.is_dated for call in first_calls.values())
    days_later = None if has_undated and not days else days
    return SourceCalls(source, own.since, own.since, days_later, has_undated and days > 0, False, tuple(periods))


def _span(periods: Sequence[Period]) -> HistorySpan:
    return HistorySpan(periods[0].since, periods[-1].until)


def totals(flaws: Iterable[FlawBacktest]) -> tuple[SourceTotals, ...]:
    """Sums up each source. A flaw that no source calls affected any more is left out, as that call was a mistake."""
    by_source = defaultdict(list)
    for flaw in flaws:
        for calls in flaw.sources if flaw.is_called_affected else ():
            by_source[calls.source].append(calls)
    return tuple(_totals(source, by_source[source]) for source in sorted(by_source))


def _totals(source: str, all_calls: list[SourceCalls]) -> SourceTotals:
    span = whole_span(_span(calls.periods) for calls in all_calls)
    lags = [calls.days_later for calls in all_calls if calls.days_later]
    return SourceTotals(
        source=source,
        since=span.since,
        until=span.until,
        caught=sum(bool(calls.affected_by) for calls in all_calls),
        undated=sum(bool(calls.affected_by) and not calls.first_affected_at for calls in all_calls),
        later=len(lags),
        median_days_later=float(median(lags)) if lags else None,
        is_lower_bound=any(calls.is_lower_bound for calls in all_calls),
        missed=sum(calls.missed for calls in all_calls),
        cleared=sum(any(period.state == "cleared" for period in calls.periods) for calls in all_calls),
    )
