"""OpenVEX 0.2, and the plain strings of its first drafts."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field

from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import Software, Target, VexNote, VexStatement, VexStatus
from concelier_pipeline.packages.cpes import is_cpe

CONTEXT = "https://openvex.dev/ns/v0.2.0"
# OpenVEX has no field for a statement's own author or its expiry, and allows no further fields.
_OUR_NOTES = re.compile(r"(?:By (?P<author>.+)\. )?Expires:? (?P<expiry>[0-9]\S*?)\.?(?:\s|$)")


class _Component(Struct):
    id: str = field(default="", name="@id")
    identifiers: dict[str, str] = {}
    subcomponents: "list[_Component | str] | None" = None


class _Vulnerability(Struct):
    name: str
    aliases: list[str] | None = None


class _Statement(Struct):
    vulnerability: _Vulnerability | str
    status: VexStatus
    products: list[_Component | str] | None = None
    subcomponents: list[_Component | str] | None = None
    timestamp: str | None = None
    last_updated: str | None = None
    justification: str | None = None
    impact_statement: str | None = None
    action_statement: str | None = None
    status_notes: str | None = None


class _Document(Struct):
    statements: list[_Statement] | None
    author: str | None = None
    timestamp: str | None = None


def status_notes(author: str, expires_at: str) -> str:
    return f"By {author}. Expires {expires_at[:19]}Z."


def statements_of(stated: dict[str, Any], name: str) -> list[VexStatement]:
    document = msgspec.convert(stated, _Document)
    return [_statement(one, document, name) for one in document.statements or ()]


def _statement(one: _Statement, document: _Document, name: str) -> VexStatement:
    flaw = _Vulnerability(one.vulnerability) if isinstance(one.vulnerability, str) else one.vulnerability
    ours, at = _OUR_NOTES.search(one.status_notes or ""), one.last_updated or one.timestamp or document.timestamp
    note = VexNote(
        status=one.status,
        author=(ours and ours["author"]) or document.author or "an unnamed author",
        why=one.impact_statement or one.action_statement or one.status_notes or "",
        justification=one.justification,
        at=parse_time(at) if at else None,
        expires_at=parse_time(ours["expiry"]) if ours else None,
        document=name,
    )
    targets = []
    for product in one.products or ():
        parts = (product.subcomponents if isinstance(product, _Component) else None) or one.subcomponents
        whole = _software(product)
        targets += [Target(_software(part), whole) for part in parts] if parts else [Target(whole)]
    return VexStatement((flaw.name, *(flaw.aliases or ())), tuple(targets), note)


def _software(component: _Component | str) -> Software:
    names = [component] if isinstance(component, str) else [*component.identifiers.values(), component.id]
    purl = next((name for name in names if name.lower().startswith("pkg:")), None)
    return Software(purl, next(filter(is_cpe, names), None), name=names[-1] or None)
