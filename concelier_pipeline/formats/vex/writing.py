"""Writes VEX statements as OpenVEX 0.2 or as CycloneDX 1.6."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.formats.sbom.structure import Structure
from concelier_pipeline.formats.vex.cyclonedx import TERMS_PROPERTY
from concelier_pipeline.formats.vex.openvex import CONTEXT
from concelier_pipeline.formats.vex.terms import Terms, with_reason
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.vex import JUSTIFICATIONS, Software, VexStatement, VexStatus

_STATES: dict[VexStatus, str] = {
    "not_affected": "not_affected",
    "fixed": "resolved",
    "affected": "exploitable",
    "under_investigation": "in_triage",
}
# The two formats' justifications do not map one to one. This table has CycloneDX's nearest code for each of OpenVEX's.
_NEAREST_IN_CYCLONEDX = dict(
    zip(
        JUSTIFICATIONS,
        (
            "code_not_present",
            "code_not_present",
            "code_not_reachable",
            "requires_environment",
            "protected_by_mitigating_control",
        ),
        strict=True,
    )
)
_CYCLONEDX_JUSTIFICATIONS = {
    *_NEAREST_IN_CYCLONEDX.values(),
    *("requires_configuration", "requires_dependency", "protected_by_compiler"),
    *("protected_at_runtime", "protected_at_perimeter"),
}


class NewStatement(NamedTuple):
    # The flaw's id, then its aliases.
    flaws: tuple[str, ...]
    status: VexStatus
    why: str
    justification: str | None
    terms: Terms
    at: str


def openvex_statement(
    statement: NewStatement, components: Sequence[Software], products: Sequence[Software]
) -> dict[str, Any]:
    """Returns a statement about the components inside the products, or about the components wherever they are used."""
    name, *aliases = statement.flaws
    parts = [_openvex_name(component) for component in dict.fromkeys(components)]
    if products:
        named = [_openvex_name(product) | ({"subcomponents": parts} if parts else {}) for product in products]
    else:
        # Each component is also named as a subcomponent. As a product alone, the component would include its
        # dependencies too.
        named = [part | {"subcomponents": [part]} for part in parts]
    written: dict[str, Any] = {
        "vulnerability": {"name": name} | ({"aliases": aliases} if aliases else {}),
        "products": named,
        "status": statement.status,
    }
    why, notes = statement.why or statement.justification or "No reason was given.", statement.terms.text
    if statement.status == "not_affected":
        written |= {"justification": statement.justification} if statement.justification in JUSTIFICATIONS else {}
        written["impact_statement"] = why
    elif statement.status == "affected":
        written["action_statement"] = why
    elif statement.why:
        notes = with_reason(statement.terms, statement.why)
    return written | {"status_notes": notes, "timestamp": statement.at}


def rewritten(statement: VexStatement) -> Iterator[dict[str, Any]]:
    """Writes a statement again that `openvex_statement` wrote, and that has been read and perhaps changed since.

    Targets that no longer have the same terms get a statement each.
    """
    note, by_terms = statement.note, defaultdict(list)
    for target in statement.targets:
        terms = Terms(note.author, note.expires_at, None, note.accepted, target.with_patches, target.with_binaries)
        by_terms[terms].append(target.software)
    products = dict.fromkeys(part.within for part in statement.targets if part.within and part.within != part.software)
    for terms, components in by_terms.items():
        new = NewStatement(statement.flaws, note.status, note.why, note.justification, terms, note.at or "")
        yield openvex_statement(new, components, list(products))


def _openvex_name(software: Software) -> dict[str, Any]:
    if software.purl:
        return {"@id": software.purl}
    cpe = software.cpe or ""
    return {"identifiers": {"cpe22" if cpe.startswith("cpe:/") else "cpe23": cpe}}


def openvex_document(statements: Sequence[dict[str, Any]], author: str, at: str) -> dict[str, Any]:
    document = {"author": author, "timestamp": at, "version": 1, "statements": list(statements)}
    return {"@context": CONTEXT, "@id": _urn_of(document), **document}


def _urn_of(content: object) -> str:
    """Returns an id that depends only on the content, so that the same statements give the same bytes."""
    return uuid.uuid5(uuid.NAMESPACE_URL, sha256_hex(canonical_json(content))).urn


def document_bytes(document: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def cyclonedx_document(
    statements: Sequence[tuple[NewStatement, Sequence[SbomEntry]]],
    structure: Structure,
    product: SbomEntry | None,
    author: str,
    at: str,
) -> dict[str, Any]:
    """Returns a VEX document about components of the SBOM that has this structure."""
    components: dict[str, dict[str, Any]] = {}
    vulnerabilities = []
    # Older releases of Trivy keep only the last entry for each id, so the entries that clear a finding come last.
    for statement, entries in sorted(statements, key=lambda pair: pair[0].status in ("not_affected", "fixed")):
        by_reference = {_reference(entry, structure): entry for entry in entries}
        components |= {ref: _cyclonedx_component(entry, ref) for ref, entry in by_reference.items()}
        # Trivy and Dependency-Track each look only for the id that they use themselves, so every id gets an entry.
        vulnerabilities += [_vulnerability(name, statement, list(by_reference)) for name in statement.flaws]
    metadata: dict[str, Any] = {"timestamp": at, "authors": [{"name": author}]}
    metadata |= {"component": _cyclonedx_component(product, "product")} if product else {}
    content = {"metadata": metadata, "components": list(components.values()), "vulnerabilities": vulnerabilities}
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": _urn_of(content), "version": 1, **content}


def _reference(entry: SbomEntry, structure: Structure) -> str:
    """Returns the reference by which the document points at a component.

    Trivy takes only a BOM-Link into the SBOM that it scans. Dependency-Track applies a BOM-Link to the whole project,
    unless the document has a component with that very reference. So the link is also the component's `bom-ref`.
    """
    if structure.serial and entry.ref:
        return f"urn:cdx:{structure.serial}/{structure.revision}#{quote(entry.ref, safe='')}"
    return next(filter(None, (*entry.purls, *entry.cpes)), entry.ref)


def _cyclonedx_component(entry: SbomEntry, ref: str) -> dict[str, Any]:
    purl, cpe = (next(filter(None, names), None) for names in (entry.purls, entry.cpes))
    fields = {"group": entry.group, "version": entry.known_version, "purl": purl, "cpe": None if purl else cpe}
    kind = entry.kind if entry.kind in ("application", "container") else "library"
    name = entry.name or purl or cpe
    return {"bom-ref": ref, "type": kind, "name": name} | {key: value for key, value in fields.items() if value}


def _vulnerability(name: str, statement: NewStatement, references: list[str]) -> dict[str, Any]:
    justification = _NEAREST_IN_CYCLONEDX.get(statement.justification or "", statement.justification)
    analysis = {"state": _STATES[statement.status], "detail": statement.why, "lastUpdated": statement.at}
    if statement.status == "not_affected" and justification and justification in _CYCLONEDX_JUSTIFICATIONS:
        analysis["justification"] = justification
    others = [{"id": other, "source": _database_of(other)} for other in statement.flaws if other != name]
    return {
        "id": name,
        "source": _database_of(name),
        **({"references": others} if others else {}),
        "analysis": analysis,
        "affects": [{"ref": reference} for reference in references],
        "properties": [{"name": TERMS_PROPERTY, "value": statement.terms.text}],
    }


def _database_of(advisory_id: str) -> dict[str, str]:
    """Returns the source of an id under the name that Dependency-Track has for it. It skips any other name."""
    return {"name": "NVD" if is_cve(advisory_id) else "GITHUB" if advisory_id.startswith("GHSA-") else "OSV"}
