"""Reads the events of an OSV range."""

from msgspec.structs import replace

from concelier_pipeline.model.interval import Interval, Order
from concelier_pipeline.model.observation import Range
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.ranges.interval_spans import unreadable
from concelier_pipeline.packages.ranges.text_ranges import text_intervals
from concelier_pipeline.packages.versions.schemes import SortKey, sort_key

# RustSec writes the least SemVer version where others write 0.
_FROM_THE_START = ("0", "0.0.0-0")
# OSV does not define the order of two events at the same version. With this order, a range that ends where the next
# range starts leaves no gap.
_TIE_ORDER = ("fixed", "introduced", "last_affected")
_ORDERS: dict[str, Order] = {"SEMVER": "semver", "GIT": "commit"}

# An event's kind, such as `fixed`, and its version.
_Event = tuple[str, str]


def osv_intervals(scheme: str, stated: Range, last_known_affected: str | None) -> list[Interval]:
    order = _ORDERS.get(stated.type, "own")
    events = [(kind, version) for event in stated.events for kind, version in event.items()]
    kinds = [kind for kind, _ in events]
    if order == "commit":
        return _paired_in_sequence(events, order)
    if kinds == ["introduced", "fixed"] or kinds == ["fixed", "introduced"]:
        start, fix = events if kinds[0] == "introduced" else reversed(events)
        # `fixed: 0` is Alpine's mark for a package that was never affected.
        return [] if fix[1] == "0" else [_interval(start, fix, order)]

    if "introduced" not in kinds:
        return _unknown_intervals(events, order, "a range has no start")
    bounds = [(kind, version) for kind, version in events if not _is_open(kind, version)]
    if unordered := [version for _, version in bounds if sort_key(scheme, version) is None]:
        return _unknown_intervals(events, order, unreadable(unordered[0]).reason)
    intervals = _evaluate_events(scheme, [event for event in events if event[0] != "limit"], order)
    if last_known_affected and intervals and intervals[-1].end is None:
        intervals[-1:] = _up_to_last_known(scheme, intervals[-1], last_known_affected)
    limits = [version for kind, version in events if kind == "limit"]
    if limits and not any("*" in limit for limit in limits):
        limit = max(limits, key=lambda version: sort_key(scheme, version) or ())
        intervals = [limited for interval in intervals if (limited := _below_limit(scheme, interval, limit))]
    return intervals


def _is_open(kind: str, version: str) -> bool:
    return (kind == "introduced" and version in _FROM_THE_START) or (kind == "limit" and "*" in version)


def _interval(start: _Event | None, end: _Event | None, order: Order) -> Interval:
    end_word, last = end or (None, None)
    first = None if start is None or _is_open(*start) else start[1]
    return Interval(
        first, last, start and start[0], end_word, order, end_word == "last_affected", names_fix=end_word != "limit"
    )


def _paired_in_sequence(events: list[_Event], order: Order) -> list[Interval]:
    """Pairs each end with the start before it, for bounds that cannot be sorted. A start may have several ends."""
    intervals = []
    start, has_end = None, True
    for event in events:
        if event[0] != "introduced":
            intervals.append(_interval(start, event, order))
        elif not has_end:
            intervals.append(_interval(start, None, order))
        has_end = event[0] != "introduced"
        start = start if has_end else event
    return intervals if has_end else [*intervals, _interval(start, None, order)]


def _unknown_intervals(events: list[_Event], order: Order, doubt: str) -> list[Interval]:
    """Keeps the stated bounds of a range that cannot be evaluated, and makes every version unknown."""
    stated = [replace(interval, doubt=doubt) for interval in _paired_in_sequence(events, order)]
    return [replace(interval, order="other") for interval in stated] or [Interval(doubt=doubt)]


def _evaluate_events(scheme: str, events: list[_Event], order: Order) -> list[Interval]:
    """Follows OSV's own evaluation, which sorts the events and walks up the versions."""
    start = next((event for event in events if _is_open(*event)), None)
    walk: list[tuple[SortKey, int, str, str]] = []
    unpaired_fixes = []
    for kind, version in events:
        key = sort_key(scheme, version)
        if kind == "fixed" and walk and walk[-1][0] == key and walk[-1][2] == "introduced":
            # RustSec marks a branch that was never affected as introduced and fixed at the same version. Sorting
            # would put the fix first, and leave the branch without an end.
            walk.pop()
            unpaired_fixes.append(version)
        elif not _is_open(kind, version):
            walk.append((key, _TIE_ORDER.index(kind), kind, version))

    intervals = []
    for _, _, kind, version in sorted(walk):
        if kind == "introduced":
            start = start or (kind, version)
        elif start:
            intervals.append(_interval(start, (kind, version), order))
            start = None
        elif kind == "fixed":
            unpaired_fixes.append(version)
    # A fix that ends no interval is still a version to upgrade to.
    intervals += [Interval(fix, fix, "fixed", "fixed", order) for fix in unpaired_fixes]
    return [*intervals, _interval(start, None, order)] if start else intervals


def _up_to_last_known(scheme: str, endless: Interval, last_known: str) -> list[Interval]:
    """Splits an interval without a fix at GitHub's last known affected bound, such as `<= 2.9`.

    GitHub does not know about the versions above the bound, so their status becomes unknown.
    """
    known = text_intervals(scheme, last_known)[0]
    above = replace(endless, doubt=f"the version lies above the last known affected bound, {shortened(last_known, 80)}")
    if known.doubt or not known.end:
        return [replace(endless, doubt=known.doubt, text=last_known)]
    bounded = replace(endless, end=known.end, end_word=known.end_word, includes_end=known.includes_end, text=last_known)
    start = sort_key(scheme, endless.start) if endless.start else None
    if start is not None and start > sort_key(scheme, known.end):
        return [replace(above, text=last_known)]
    above = replace(above, start=known.end, start_word=None, includes_start=not known.includes_end, status="unknown")
    return [replace(bounded, names_fix=False), above]


def _below_limit(scheme: str, interval: Interval, limit: str) -> Interval | None:
    highest = sort_key(scheme, limit)
    start, end = (sort_key(scheme, bound) if bound else None for bound in (interval.start, interval.end))
    if start is not None and start >= highest:
        return None
    if end is not None and (end < highest or (end == highest and not interval.includes_end)):
        return interval
    return replace(interval, end=limit, end_word="limit", includes_end=False, names_fix=False)
