"""Reads an expiry from a statement's free text, since OpenVEX has no field for one."""

import re
from typing import NamedTuple

from concelier_pipeline.model.times import parse_time

_FILLER = r"(?:[\s:=_-]|date\b|is\b|on\b|at\b|after\b|by\b)*"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d"
# "Expires" always announces an expiry. "Expired" and "until" do so only before a date, because "expired certificates"
# and "until 2.0 is released" are ordinary prose.
_ANNOUNCEMENT = re.compile(
    rf"\b(?:(?<!no )(?<!never )expir(?:es|y|ation)|valid (?:until|till|through)"
    rf"|(?:expir(?:e|ed|ing)|until)(?={_FILLER}(?:\d{{4}}|\d\d?[-/. ]\w+[-/. ]\d{{4}}|\d\d?/\d|{_MONTH})))"
    rf"{_FILLER}(?P<never>never\b|none\b)?",
    re.IGNORECASE,
)
# Only a date that starts with its year has one meaning. 01/02/2030 is in January or in February.
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(T\d[\d:.]*\d(?:Z|[+-]\d\d:?\d\d)?)?", re.IGNORECASE)
_MOST_QUOTED = 60


class Expiry(NamedTuple):
    at: str | None = None
    # The words of an expiry that gives no date that can be read.
    unreadable: str | None = None


def expiry_in(text: str) -> Expiry:
    """Returns the earliest expiry that the text states."""
    times = []
    for announcement in _ANNOUNCEMENT.finditer(text):
        if announcement["never"]:
            continue
        if not (time := _time_at(text, announcement.end())):
            return Expiry(unreadable=text[announcement.start() :][:_MOST_QUOTED])
        times.append(time)
    return Expiry(min(times, default=None))


def _time_at(text: str, position: int) -> str | None:
    if not (date := _DATE.match(text, position)):
        return None
    try:
        return parse_time(f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}{date[4] or ''}")
    except ValueError:
        return None
