"""OpenVEX 0.2, and the plain strings of its first drafts."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field

from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import Software, Target, VexNote, VexStatement, VexStatus
from concelier_pipeline.packages.cpes import is_cpe
from concelier_pipeline.packages.identity import purl_version
from concelier_pipeline.packages.naming import stated_product

CONTEXT = "https://openvex.dev/ns/v0.2.0"
# OpenVEX has no field for a statement's own author or its expiry, and allows no further fields.
_AUTHOR = re.compile(r"By (.+)\. Expires ")
_EXPIRY = re.compile(r"(?i)\bexpir(?:es|y):?(?: on| at)? (\d{4}-\d\d-\d\d(?:T\d[\d:.]*\d(?:Z|[+-]\d\d:\d\d)?)?)")


class _Component(Struct, forbid_unknown_fields=True):
    """A misspelt `subcomponents` would widen the statement to the whole product, so no other key is let through."""

    id: str = field(default="", name="@id")
    identifiers: dict[str, str] = {}
    subcomponents: "list[_Component | str] | None" = None
    hashes: object = None
    supplier: object = None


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
    author, expiry = _AUTHOR.match(one.status_notes or ""), _EXPIRY.search(one.status_notes or "")
    at = one.last_updated or one.timestamp or document.timestamp
    note = VexNote(
        status=one.status,
        author=(author and author[1]) or document.author or "an unnamed author",
        why=one.impact_statement or one.action_statement or one.status_notes or "",
        justification=one.justification,
        at=parse_time(at) if at else None,
        expires_at=parse_time(expiry[1]) if expiry else None,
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
    purls = [name for name in names if name.lower().startswith("pkg:")]
    # Where it is named twice, the narrower name counts.
    purl, cpe = max(purls, key=lambda one: bool(purl_version(one)), default=None), next(filter(is_cpe, names), None)
    return Software(purl, cpe) if purl or cpe else stated_product(names[-1])
