"""Reads a range that is written as text: `vers:npm/>=1.0|<2.0`, or loosely `>= 1.0, < 2.0`."""

import re
from urllib.parse import unquote

from msgspec.structs import replace

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.packages.ranges.interval_spans import span_of, unreadable
from concelier_pipeline.packages.ranges.timeline import AFTER, AT, BEFORE, Span, VersionState
from concelier_pipeline.packages.versions.schemes import sort_key

_CONSTRAINT = re.compile(r"(<=|>=|!=|<|>|=)?([^<>=! ]+)")
_SEPARATOR = re.compile(r"[|,]|(?<=[^<>=!|,])(?=[<>])")
_PADDED_SIGN = re.compile(r" ?([<>=!|,]) ?")
_SIDES = {">=": BEFORE, ">": AFTER, "<": BEFORE, "<=": AFTER, "=": AT, "!=": AT}


def constraints(text: str) -> list[tuple[str, str]]:
    """Splits the text into operators with their versions. The list is empty if the text is anything else."""
    text = _PADDED_SIGN.sub(r"\1", " ".join(text.split()))
    if text.startswith("vers:"):
        text = text.partition("/")[2]
    found = [_CONSTRAINT.fullmatch(part) for part in _SEPARATOR.split(text.strip("|")) if part]
    return [(part[1] or "=", unquote(part[2])) for part in found if part] if all(found) else []


def text_intervals(scheme: str, text: str) -> list[Interval]:
    """Returns the intervals that the text describes. Text that cannot be read gives one interval, with a doubt."""
    parts = constraints(text)
    if parts == [("=", "*")]:
        return [Interval(text=text)]
    cannot_be_read = [Interval(doubt=unreadable(text).reason, text=text)]
    keyed = [(sort_key(scheme, version), _SIDES[sign], sign[0] == ">", sign, version) for sign, version in parts]
    if not keyed or any(key is None for key, *_ in keyed):
        return cannot_be_read
    ordered = [(sign, version) for *_, sign, version in sorted(keyed)]

    # The text starts inside an interval if its lowest bound is an upper bound, or if it only excludes versions.
    bounds = [sign for sign, _ in ordered if sign[0] in "<>"]
    starts_inside = bounds[0][0] == "<" if bounds else all(sign == "!=" for sign, _ in ordered)
    current = Interval(text=text) if starts_inside else None
    intervals = []
    for sign, version in ordered:
        if sign == "=":
            intervals.append(Interval(version, version, sign, sign, includes_end=True, text=text))
        elif sign == "!=":
            if current:
                intervals.append(replace(current, end=version, end_word=sign, names_fix=False))
                current = Interval(version, start_word=sign, includes_start=False, text=text)
        elif sign[0] == ">" and not current:
            current = Interval(version, start_word=sign, includes_start=sign == ">=", text=text)
        elif sign[0] == "<" and current:
            intervals.append(replace(current, end=version, end_word=sign, includes_end=sign == "<="))
            current = None
        else:
            # Two lower or two upper bounds in a row leave open which versions are meant.
            return cannot_be_read
    return [*intervals, current] if current else intervals


def text_spans(scheme: str, text: str, state: VersionState) -> list[Span]:
    """Returns the text's intervals as spans of a timeline, each with the given state."""
    return [span for interval in text_intervals(scheme, text) if (span := span_of(scheme, interval, state))]
