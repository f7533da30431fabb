"""A range as intervals. Each bound keeps the word that its source gave it, so nothing is judged here."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.packages.osv_ranges import FROM_THE_START
from concelier_pipeline.packages.versions import UNORDERED, scheme_of, sort_key

Bound = tuple[str | None, str | None]
_OPEN: Bound = (None, None)
_STARTS = ("version", "versionStartIncluding", "versionStartExcluding")
_ENDS = ("lessThan", "lessThanOrEqual", "versionEndExcluding", "versionEndIncluding")


class Interval(NamedTuple):
    status: str
    # Each a version and its word.
    start: Bound = _OPEN
    end: Bound = _OPEN
    text: str | None = None


def intervals(entry: Affected, span: Range) -> Iterator[Interval]:
    first = span.events[0] if span.events else {}
    if span.type == "CSAF":
        yield Interval(entry.status, text=first.get("range"))
    elif span.type in ("CVE5", "CPE"):
        start, end = (next(((first[w], w) for w in words if w in first), _OPEN) for words in (_STARTS, _ENDS))
        if span.type == "CVE5" and end == _OPEN:
            end = start
        yield Interval(first.get("status", entry.status), start, end)
        yield from (Interval(e.get("status", "unknown"), (e.get("at"), "at"), end) for e in span.events[1:])
    else:
        yield from _osv_intervals(entry, span)


def _osv_intervals(entry: Affected, span: Range) -> Iterator[Interval]:
    """Where several ends follow one start, as the fixes on several branches do, each gives an interval."""
    start, ended = _OPEN, True
    for bound in _ordered(entry, span):
        if bound[1] != "introduced":
            yield Interval(entry.status, start, bound)
        elif not ended:
            yield Interval(entry.status, start)
        ended = bound[1] != "introduced"
        start = start if ended else bound
    if not ended:
        yield Interval(entry.status, start, text=entry.last_known_affected)


def _ordered(entry: Affected, span: Range) -> list[tuple[str, str]]:
    """OSV lets events stand in any order."""
    bounds = [(version, word) for event in span.events for word, version in event.items()]
    starts = [word == "introduced" for _, word in bounds]
    if span.type == "GIT" or (starts[:1] == [True] and len(bounds) < 3):
        return bounds
    scheme = scheme_of(entry.key) if entry.key else UNORDERED
    least = [bound for bound in bounds if bound[1] == "introduced" and bound[0] in FROM_THE_START]
    keys = {bound: sort_key(scheme, bound[0]) for bound in bounds if bound not in least}
    if any(key is None for key in keys.values()):
        return bounds
    # A range that ends where the next one starts comes first.
    return least + sorted(keys, key=lambda bound: (keys[bound], bound[1] != "fixed", bound[1] != "introduced"))
