"""A CVE 5 product's `versions[]` as spans, the first of which decides."""

import re

from concelier_pipeline.model.observation import Range
from concelier_pipeline.packages.osv_ranges import FROM_THE_START
from concelier_pipeline.packages.text_ranges import text_spans, unreadable
from concelier_pipeline.packages.timeline import (
    AFFECTED,
    AFTER,
    BEFORE,
    UNAFFECTED,
    Cut,
    Span,
    VersionState,
    everywhere,
    only,
    unknown,
)
from concelier_pipeline.packages.versions import UNORDERED, sort_key

_STATES = {"affected": AFFECTED, "unaffected": UNAFFECTED}
_STATED_UNKNOWN = unknown("the source states that it does not know")
_NO_START = unknown("the source gives several upper bounds and no lower one")
# `versionType` is free text. These name an ecosystem's own order, which the package's type then supplies.
_ORDERED_TYPES = re.compile(
    r"|sem.*|maven|python|pypi|pep ?440|rpm|deb(ian)?|apk|npm|go(lang)?|(ruby)?gems?|nuget|composer|cargo"
)
# These stand for many versions, yet some schemes would read them as one: `0`, `1.x`, `6.7.0-8.6.3`.
_MANY_VERSIONS = re.compile(r"0|.*\.[xX]|\d+(\.\d+)+-\d+\.\d+\.\d+")
# `2.*` lies above every 2.x, as does this number in every scheme.
_INFINITY = "9" * 20


def cve_spans(scheme: str, ranges: list[Range]) -> list[Span]:
    ranges = [each for each in ranges if each.events]
    spans = [span for each in ranges for span in _entry_spans(scheme, each)]
    # `< 3.3.5` beside `< 4.2.0` means a bound for each branch, and no branch's start is given.
    if sum(each.events[0].get("version", "").startswith("<") for each in ranges) > 1:
        return [span._replace(state=_NO_START) if span.low is None else span for span in spans]
    return spans


def _entry_spans(scheme: str, cve_range: Range) -> list[Span]:
    entry, *changes = cve_range.events
    start, state = entry.get("version", "").strip(), _state(entry)
    end = entry.get("lessThan", entry.get("lessThanOrEqual"))
    if end is None:
        return _unbounded(scheme, start, state)
    kind = entry.get("versionType", "").strip().lower()
    if not _ORDERED_TYPES.fullmatch(kind) or (scheme == UNORDERED and not kind.startswith("sem")):
        return [everywhere(unknown(f"a range of type {kind[:80]!r} cannot be evaluated"))]

    low = _cut(scheme, start, BEFORE) if start not in FROM_THE_START else None
    high = _cut(scheme, end.replace("*", _INFINITY), BEFORE if "lessThan" in entry else AFTER) if end != "*" else None
    if high is None and end != "*":
        return [Span(low, None, unreadable(end))]
    if low is None and start not in FROM_THE_START:
        return [Span(None, high, unreadable(start))]
    if low and high and low >= high:
        # Often written for "everything below", and taken at its word it would clear every version.
        return [Span(None, low, unknown(f"the source's range from {start} to {end} is empty"))]

    steps = []
    for change in changes:
        if (at := _cut(scheme, change.get("at", ""), BEFORE)) is None:
            return [Span(low, high, unreadable(change.get("at", "")))]
        steps.append((at, _state(change)))
    steps.sort(key=lambda step: step[0])
    return [*(Span(max(at, low or at), high, changed) for at, changed in reversed(steps)), Span(low, high, state)]


def _unbounded(scheme: str, text: str, state: VersionState) -> list[Span]:
    if text.startswith(("<", ">", "=")):
        return text_spans(scheme, text, state)
    version = sort_key(scheme, text)
    return [everywhere(unreadable(text)) if version is None or _MANY_VERSIONS.fullmatch(text) else only(version, state)]


def _state(entry: dict[str, str]) -> VersionState:
    return _STATES.get(entry.get("status", ""), _STATED_UNKNOWN)


def _cut(scheme: str, text: str, side: int) -> Cut | None:
    version = sort_key(scheme, text)
    return None if version is None else (version, side)
