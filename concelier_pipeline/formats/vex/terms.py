"""Reads and writes the terms of a statement: its author, its expiry, and the risk that was accepted.

Neither OpenVEX nor CycloneDX has a field for the terms, and OpenVEX allows no further fields. So the terms are written
as sentences, in OpenVEX's `status_notes` and in a CycloneDX property.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from concelier_pipeline.model.accepted_risk import Risk
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import Target, VexNote

_AUTHOR = re.compile(r"By (.+?)\. (?=Expires )")
_WITH_REASON = re.compile(r"(By .+?\. Expires (?:never|[\d:T-]+Z)\.) Reason: (.+)", re.DOTALL)
_PATCHES, _BINARIES = "It covers later patch releases", ", and all binaries of the source package"
_ONLY_IN = "It applies only in the tenant with the mark"
_ACCEPTANCE = re.compile(
    rf" Accepted risk: severity (?P<band>unrated|{'|'.join(BANDS)}), (?P<not_exploited>not )?known to be exploited, "
    rf"(?P<fix>a|no) fix exists\.(?P<patches> {_PATCHES}(?P<binaries>{_BINARIES})?\.)?"
    rf"(?: {_ONLY_IN} (?P<tenant>[0-9a-f]+)\.)?$"
)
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
# Only a date that starts with its year is unambiguous: 01/02/2030 may be in January or in February.
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(T\d[\d:.]*\d(?:Z|[+-]\d\d:?\d\d)?)?", re.IGNORECASE)
_MOST_QUOTED = 60


class Terms(NamedTuple):
    author: str | None = None
    expires_at: str | None = None
    # The text of an expiry whose date cannot be read.
    unreadable_expiry: str | None = None
    accepted: Risk | None = None
    with_patches: bool = False
    with_binaries: bool = False
    # For an exported acceptance: the mark of the tenant that accepted the risk.
    tenant_mark: str | None = None

    @property
    def text(self) -> str:
        # Only the last sentences are read as an acceptance, so an author's name cannot be mistaken for an acceptance.
        words = f"By {self.author}. Expires {f'{self.expires_at[:19]}Z' if self.expires_at else 'never'}."
        if self.accepted:
            words += f" Accepted risk: {self.accepted.in_words}."
            words += f" {_PATCHES}{_BINARIES if self.with_binaries else ''}." if self.with_patches else ""
            words += f" {_ONLY_IN} {self.tenant_mark}." if self.tenant_mark else ""
        return words


def with_reason(terms: Terms, why: str) -> str:
    """Returns the notes of a `fixed` or `under_investigation` statement, for whose reason OpenVEX has no field."""
    return f"{terms.text} Reason: {why}"


def terms_and_reason(notes: str) -> tuple[Terms, str]:
    """Reads what `with_reason` wrote, so that a date in the reason is no expiry. Any other notes are read whole."""
    found = _WITH_REASON.fullmatch(notes)
    return (terms_in(found[1]), found[2]) if found else (terms_in(notes), notes)


def terms_in(text: str) -> Terms:
    author = _AUTHOR.match(text)
    expiry = expiry_in(text[author.end() :] if author else text)
    terms = Terms(author[1] if author else None, expiry.at, expiry.unreadable)
    # An acceptance always ends, so text without an expiry is no acceptance.
    if not expiry.at or not (found := _ACCEPTANCE.search(text)):
        return terms
    risk = Risk(None if found["band"] == "unrated" else found["band"], not found["not_exploited"], found["fix"] == "a")
    return terms._replace(
        accepted=risk,
        with_patches=bool(found["patches"]),
        with_binaries=bool(found["binaries"]),
        tenant_mark=found["tenant"],
    )


def with_terms(targets: Iterable[Target], note: VexNote, terms: Terms) -> tuple[Target, ...]:
    """Returns the targets, widened to the patch releases and binaries that an acceptance says it covers."""
    if not note.accepted:
        return tuple(targets)
    return tuple(
        target._replace(with_patches=terms.with_patches, with_binaries=terms.with_binaries) for target in targets
    )


class Expiry(NamedTuple):
    at: str | None = None
    # The text of an expiry whose date cannot be read.
    unreadable: str | None = None


def expiry_in(text: str) -> Expiry:
    """Returns the earliest expiry that the text states."""
    times = []
    for announcement in _ANNOUNCEMENT.finditer(text):
        if announcement["never"]:
            continue
        if not (time := _time_at(text, announcement.end())):
            return Expiry(unreadable=shortened(text[announcement.start() :], _MOST_QUOTED))
        times.append(time)
    return Expiry(min(times, default=None))


def _time_at(text: str, position: int) -> str | None:
    if not (date := _DATE.match(text, position)):
        return None
    try:
        return parse_time(f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}{date[4] or ''}")
    except ValueError:
        return None
