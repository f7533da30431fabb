"""Turns a typed interval into a span of a timeline. This is the only code that evaluates an interval's bounds."""

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.ranges.timeline import AFTER, BEFORE, Cut, Span, VersionState, everywhere, unknown
from concelier_pipeline.packages.versions.schemes import DISTRIBUTION_SCHEMES, UNORDERED, SortKey, sort_key

# This number replaces the `*` in a bound such as `2.*`, so that the bound is above every 2.x in every scheme.
_INFINITY = "9" * 20

_BY_COMMIT = unknown("the range is given by git commits alone")
_NO_ORDER = unknown("this ecosystem's version order is not known")
_OF_BUILDS = unknown("the range is of a distribution's builds, which are numbered otherwise")


def unreadable(text: str) -> VersionState:
    return unknown(f"the source's version {shortened(text, 80)!r} cannot be ordered")


def bound_version(bound: str) -> str:
    return bound.replace("*", _INFINITY)


def bound_key(scheme: str, bound: str) -> SortKey | None:
    return sort_key(scheme, bound_version(bound))


def span_of(scheme: str, interval: Interval, state: VersionState) -> Span | None:
    """Returns the span of versions that the interval contains, or None if the interval is empty.

    The span has the given state if the interval can be evaluated in the scheme, and is unknown otherwise. A bound that
    cannot be ordered is left open: the interval from 1.0 to `soon` is unknown from 1.0 on.
    """
    if interval.order == "commit":
        return everywhere(_BY_COMMIT)
    if interval.order == "other":
        return everywhere(unknown(interval.doubt))
    if interval.order == "build" and scheme not in DISTRIBUTION_SCHEMES:
        return everywhere(_OF_BUILDS)
    start, end = interval.start, interval.end
    needs_order = (start or end) and not interval.is_single_version and not interval.text
    if scheme == UNORDERED and interval.order != "semver" and needs_order:
        return everywhere(_NO_ORDER)

    low = _cut(scheme, start, BEFORE if interval.includes_start else AFTER) if start else None
    high = _cut(scheme, end, AFTER if interval.includes_end else BEFORE) if end else None
    if interval.doubt:
        state = unknown(interval.doubt)
    elif start and low is None:
        state = unreadable(start)
    elif end and high is None:
        state = unreadable(end)
    if low and high and high[0] < low[0]:
        # One of the bounds is mistyped, and nothing tells which, so no version can be called unaffected.
        first, last = (shortened(str(bound), 80) for bound in (start, end))
        return everywhere(unknown(f"the source's range starts at {first}, above its end {last}"))
    return None if low and high and low >= high else Span(low, high, state)


def _cut(scheme: str, bound: str, side: int) -> Cut | None:
    version = bound_key(scheme, bound)
    return None if version is None else (version, side)
