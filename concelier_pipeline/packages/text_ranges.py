"""Ranges written as text: `vers:npm/>=1.0|<2.0`, or loosely `>= 1.0, < 2.0`."""

import re
from urllib.parse import unquote

from concelier_pipeline.packages.timeline import (
    AFTER,
    BEFORE,
    SILENT,
    Cut,
    Span,
    Timeline,
    VersionState,
    everywhere,
    only,
    unknown,
)
from concelier_pipeline.packages.versions import sort_key

_CONSTRAINT = re.compile(r"(<=|>=|!=|<|>|=)?([^<>=! ]+)")
_SEPARATOR = re.compile(r"[|,]|(?<=[^<>=!|,])(?=[<>])")
_PADDED_SIGN = re.compile(r" ?([<>=!|,]) ?")
_SIDES = {">=": BEFORE, ">": AFTER, "<": BEFORE, "<=": AFTER}


def unreadable(text: str) -> VersionState:
    return unknown(f"the source's version {text[:80]!r} cannot be ordered")


def constraints(text: str) -> list[tuple[str, str]]:
    """Operators with their versions. Empty if the text is anything else."""
    text = _PADDED_SIGN.sub(r"\1", " ".join(text.split()))
    if text.startswith("vers:"):
        text = text.partition("/")[2]
    found = [_CONSTRAINT.fullmatch(part) for part in _SEPARATOR.split(text.strip("|")) if part]
    return [(part[1] or "=", unquote(part[2])) for part in found if part] if all(found) else []


def text_spans(scheme: str, text: str, state: VersionState) -> list[Span]:
    parts = constraints(text)
    if parts == [("=", "*")]:
        return [everywhere(state)]
    parsed = [(sort_key(scheme, version), operator) for operator, version in parts]
    if not parsed or any(version is None for version, _ in parsed):
        return [everywhere(unreadable(text))]

    excluded = [only(version, SILENT) for version, operator in parsed if operator == "!="]
    spans = [only(version, state) for version, operator in parsed if operator == "="]
    bounds = sorted(((version, _SIDES[sign]), sign[0] == ">") for version, sign in parsed if sign in _SIDES)
    low: Cut | None = None
    for index, (cut, opens) in enumerate(bounds):
        # Two lower or two upper bounds in a row leave open which versions are meant.
        if index and opens == bounds[index - 1][1]:
            return [everywhere(unreadable(text))]
        if opens:
            low = cut
        else:
            spans.append(Span(low, cut, state))
    if (bounds and bounds[-1][1]) or not spans:
        spans.append(Span(low, None, state))
    return [span for span in Timeline(excluded + spans).spans() if span.state != SILENT] or [everywhere(SILENT)]
