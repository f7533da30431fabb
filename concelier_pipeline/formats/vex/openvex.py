"""Reads OpenVEX 0.2, and the plain strings that its first drafts used for products and vulnerabilities."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from concelier_pipeline.formats.vex.terms import terms_and_reason, with_terms
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import Software, Target, VexNote, VexStatement, VexStatus
from concelier_pipeline.packages.identity.cpes import is_cpe
from concelier_pipeline.packages.identity.package import purl_version
from concelier_pipeline.packages.identity.purls import is_purl
from concelier_pipeline.packages.identity.vex_names import stated_product

CONTEXT = "https://openvex.dev/ns/v0.2.0"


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


def statements_of(stated: dict[str, Any], name: str, subjects: Sequence[Software]) -> list[VexStatement]:
    """Reads the statements. A statement without products is about `subjects`, the subjects of the attestation."""
    document = msgspec.convert(stated, _OpenVexDocument)
    return [_statement(statement, document, name, subjects) for statement in document.statements or ()]


def _statement(stated: _Statement, document: _OpenVexDocument, name: str, subjects: Sequence[Software]) -> VexStatement:
    flaw = (
        _OpenVexVulnerability(stated.vulnerability) if isinstance(stated.vulnerability, str) else stated.vulnerability
    )
    terms, notes = terms_and_reason(stated.status_notes or "")
    at = stated.timestamp or document.timestamp or stated.last_updated
    note = VexNote(
        status=stated.status,
        author=terms.author or document.author or "an unnamed author",
        why=stated.impact_statement or stated.action_statement or notes,
        justification=stated.justification,
        at=parse_time(at) if at else None,
        expires_at=terms.expires_at,
        document=name,
        unreadable_expiry=terms.unreadable_expiry,
        accepted=terms.accepted if stated.status == "affected" else None,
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
    return VexStatement(flaw.names, with_terms(targets, note, terms), note, edited_at, tenant_mark=terms.tenant_mark)


def _software(component: _Component | str) -> Software:
    component = _Component(component) if isinstance(component, str) else component
    names = [*component.identifiers.values(), component.id]
    # If the component has two purls, the purl with a version is used, because it is the narrower name.
    purl = max(filter(is_purl, names), key=lambda name: bool(purl_version(name)), default=None)
    cpe = next(filter(is_cpe, names), None)
    software = Software(purl, cpe) if purl or cpe else stated_product(component.id)
    sha256 = component.hashes.get("sha-256") if isinstance(component.hashes, dict) else None
    return software._replace(digest=f"sha256:{sha256}") if sha256 else software
