"""Reads OpenVEX 0.2, and the plain strings that its first drafts used for products and vulnerabilities."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import Software, Target, VexNote, VexStatement, VexStatus
from concelier_pipeline.packages.identity.cpes import is_cpe
from concelier_pipeline.packages.identity.package import purl_version
from concelier_pipeline.packages.identity.purls import is_purl
from concelier_pipeline.packages.identity.vex_names import stated_product

CONTEXT = "https://openvex.dev/ns/v0.2.0"
# OpenVEX has no field for a statement's own author or expiry, and allows no further fields. So both are written in
# `status_notes`.
_AUTHOR = re.compile(r"By (.+?)\. (?=Expires )")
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


class _Component(Struct, forbid_unknown_fields=True):
    """Refuses unknown keys, because a misspelt `subcomponents` would widen the statement to the whole product."""

    id: str = field(default="", name="@id")
    identifiers: dict[str, str] = {}
    subcomponents: "list[_Component | str] | None" = None
    hashes: object = None
    supplier: object = None


class _OpenVexVulnerability(Struct):
    name: str | None = None
    aliases: list[str] | None = None
    id: str = field(default="", name="@id")

    @property
    def names(self) -> tuple[str, ...]:
        """Returns the flaw's name and aliases.

        The specification demands `name`, but some tools give only `@id`: the flaw's id, or a link that ends in the id.
        """
        if self.name is None and not self.id:
            raise ValueError("a statement's `vulnerability` has no `name`")
        return self.name or re.split("[/=]", self.id.rstrip("/"))[-1], *(self.aliases or ())


class _Statement(Struct):
    vulnerability: _OpenVexVulnerability | str
    status: VexStatus
    products: list[_Component | str] | None = None
    subcomponents: list[_Component | str] | None = None
    timestamp: str | None = None
    last_updated: str | None = None
    justification: str | None = None
    impact_statement: str | None = None
    action_statement: str | None = None
    status_notes: str | None = None


class _OpenVexDocument(Struct):
    statements: list[_Statement] | None
    author: str | None = None
    timestamp: str | None = None


def status_notes(author: str, expires_at: str) -> str:
    return f"By {author}. Expires {expires_at[:19]}Z."


def statements_of(stated: dict[str, Any], name: str, subjects: Sequence[Software]) -> list[VexStatement]:
    """Reads the statements. A statement without products is about `subjects`, the subjects of the attestation."""
    document = msgspec.convert(stated, _OpenVexDocument)
    return [_statement(statement, document, name, subjects) for statement in document.statements or ()]


def _statement(stated: _Statement, document: _OpenVexDocument, name: str, subjects: Sequence[Software]) -> VexStatement:
    flaw = (
        _OpenVexVulnerability(stated.vulnerability) if isinstance(stated.vulnerability, str) else stated.vulnerability
    )
    notes = stated.status_notes or ""
    author = _AUTHOR.match(notes)
    expiry = expiry_in(notes[author.end() :] if author else notes)
    at = stated.timestamp or document.timestamp or stated.last_updated
    note = VexNote(
        status=stated.status,
        author=(author and author[1]) or document.author or "an unnamed author",
        why=stated.impact_statement or stated.action_statement or notes,
        justification=stated.justification,
        at=parse_time(at) if at else None,
        expires_at=expiry.at,
        document=name,
        unreadable_expiry=expiry.unreadable,
    )
    products = [
        (_software(product), product.subcomponents if isinstance(product, _Component) else None)
        for product in stated.products or ()
    ]
    targets = []
    for whole, own_parts in products or [(subject, None) for subject in subjects]:
        parts = own_parts or stated.subcomponents
        targets += [Target(_software(part), whole) for part in parts] if parts else [Target(whole)]
    edited_at = parse_time(stated.last_updated) if stated.last_updated else None
    return VexStatement(flaw.names, tuple(targets), note, edited_at)


def _software(component: _Component | str) -> Software:
    component = _Component(component) if isinstance(component, str) else component
    names = [*component.identifiers.values(), component.id]
    # If the component has two purls, the purl with a version is used, because it is the narrower name.
    purl = max(filter(is_purl, names), key=lambda name: bool(purl_version(name)), default=None)
    cpe = next(filter(is_cpe, names), None)
    software = Software(purl, cpe) if purl or cpe else stated_product(component.id)
    sha256 = component.hashes.get("sha-256") if isinstance(component.hashes, dict) else None
    return software._replace(digest=f"sha256:{sha256}") if sha256 else software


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
