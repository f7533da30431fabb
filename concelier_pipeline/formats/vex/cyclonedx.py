"""Reads CycloneDX's `vulnerabilities` as VEX statements, from a document of their own or from an SBOM."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote

import msgspec

from concelier_pipeline.formats.sbom.cyclonedx import CycloneDxComponent, entry_of
from concelier_pipeline.formats.sbom.listed import SbomObject, text_only
from concelier_pipeline.formats.vex.terms import terms_in, with_terms
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import CLEARING, Software, Target, VexNote, VexStatement, VexStatus

# The name of the property that holds a statement's author, its expiry and the risk that was accepted.
TERMS_PROPERTY = "concelier:terms"
_State = Literal["not_affected", "false_positive", "resolved", "resolved_with_pedigree", "exploitable", "in_triage"]
_STATUSES: dict[str, VexStatus] = {
    "not_affected": "not_affected",
    "false_positive": "not_affected",
    "resolved": "fixed",
    "resolved_with_pedigree": "fixed",
    "exploitable": "affected",
    "in_triage": "under_investigation",
    # The remaining keys are the statuses of a single version, and not states of an analysis.
    "unaffected": "not_affected",
    "affected": "affected",
    "unknown": "under_investigation",
}


class _IdAndName(SbomObject):
    id: str | None = None
    name: str | None = None


class _Analysis(SbomObject):
    state: _State | None = None
    justification: str | None = None
    detail: str | None = None
    first_issued: str | None = None
    last_updated: str | None = None


class _Versions(SbomObject):
    version: str | None = None
    range: str | None = None
    status: Literal["affected", "unaffected", "unknown"] | None = None


class _Affects(SbomObject):
    ref: str
    versions: list[_Versions] | None = None


class _StatedProperty(SbomObject):
    name: str | None = None
    value: str | None = None


class _CycloneDxVulnerability(SbomObject):
    id: str | None = None
    references: list[_IdAndName] | None = None
    analysis: _Analysis | None = None
    affects: list[_Affects] | None = None
    properties: list[_StatedProperty] | None = None


class _Metadata(SbomObject):
    timestamp: str | None = None
    authors: list[_IdAndName] | None = None
    supplier: _IdAndName | None = None
    manufacturer: _IdAndName | None = None
    component: CycloneDxComponent | None = None
    tools: object = None

    @property
    def is_by_trivy(self) -> bool:
        """Tells whether Trivy wrote the document. CycloneDX 1.5 moved the list of tools into `tools.components`."""
        tools = self.tools.get("components") if isinstance(self.tools, dict) else self.tools
        return isinstance(tools, list) and any(isinstance(tool, dict) and tool.get("name") == "trivy" for tool in tools)


class _CycloneDxDocument(SbomObject):
    metadata: _Metadata | None = None
    components: list[CycloneDxComponent] | None = None
    vulnerabilities: list[_CycloneDxVulnerability] | None = None


def statements_of(stated: dict[str, Any], name: str) -> list[VexStatement]:
    document = msgspec.convert(stated, _CycloneDxDocument)
    if document.vulnerabilities is None:
        raise ValueError("this is an SBOM, and not a VEX document: it has no `vulnerabilities`")
    metadata = document.metadata or _Metadata()
    by_ref, waiting = {}, [*(document.components or ()), *filter(None, [metadata.component])]
    while waiting:
        component = waiting.pop()
        by_ref[str(component.reference)] = _software(component)
        waiting += component.components or ()
    statements = [entry for flaw in document.vulnerabilities for entry in _statements(flaw, metadata, by_ref, name)]
    # A scanner's report has `vulnerabilities` too. Entries without a state are kept only if the document also has a
    # statement that would clear a finding.
    has_clearing = any(statement.note.suppresses for statement in statements)
    return [statement for statement in statements if statement.is_triaged or has_clearing]


class _Referenced(SbomObject):
    bom_ref: str | None = msgspec.field(default=None, name="bom-ref")


class _JudgedComponents(SbomObject):
    components: list[_Referenced] = []
    vulnerabilities: list[_CycloneDxVulnerability] = []


def judges_every_component(data: bytes) -> bool:
    """Tells whether a document has analysed vulnerabilities, and no component that none of them is about."""
    try:
        document = msgspec.json.decode(data, type=_JudgedComponents)
    except msgspec.ValidationError:
        return False
    if not any(flaw.analysis and flaw.analysis.state for flaw in document.vulnerabilities):
        return False
    judged = {affects.ref for flaw in document.vulnerabilities for affects in flaw.affects or ()}
    return all(component.bom_ref in judged for component in document.components)


def _statements(
    flaw: _CycloneDxVulnerability, metadata: _Metadata, by_ref: dict[str, Software], name: str
) -> Iterator[VexStatement]:
    analysis, subject = flaw.analysis or _Analysis(), _software(metadata.component) if metadata.component else None
    state = _STATUSES[analysis.state or "in_triage"]
    by_status: dict[VexStatus, list[Target]] = defaultdict(list)
    for affects in flaw.affects or ():
        software = by_ref.get(affects.ref) or _external_software(affects.ref)
        within = None if software == subject else subject
        for versions in affects.versions or [_Versions()]:
            # Trivy marks every version that it finds as `affected`, and takes only the state for a judgment.
            has_own_status = analysis.state and not (versions.status == "affected" and metadata.is_by_trivy)
            status = _STATUSES[versions.status] if versions.status and has_own_status else state
            by_status[status].append(Target(software, within, versions.version or versions.range))
    # If the versions contradict a state that clears, the state is kept too, so that the report can tell why it failed.
    if not by_status or (state in CLEARING and by_status.keys().isdisjoint(CLEARING)):
        by_status[state] = [target for targets in by_status.values() for target in targets]
    people = (*(metadata.authors or ()), metadata.supplier, metadata.manufacturer)
    author = next((person.name for person in people if person and person.name), "an unnamed author")
    at = analysis.last_updated or analysis.first_issued or metadata.timestamp
    why = analysis.detail or ("" if analysis.state else "One of the document's entries on this flaw is not triaged.")
    names = tuple(filter(None, (flaw.id, *(reference.id for reference in flaw.references or ()))))
    terms = terms_in(" ".join(stated.value or "" for stated in flaw.properties or () if stated.name == TERMS_PROPERTY))
    for status, targets in by_status.items():
        note = VexNote(
            status=status,
            author=terms.author or author,
            why=why,
            justification=analysis.justification,
            at=parse_time(at) if at and analysis.state else None,
            expires_at=terms.expires_at,
            document=name,
            unreadable_expiry=terms.unreadable_expiry,
            accepted=terms.accepted if status == "affected" else None,
        )
        widened = with_terms(targets, note, terms)
        yield VexStatement(
            names, widened, note, must_agree=True, is_triaged=bool(analysis.state), tenant_mark=terms.tenant_mark
        )


def _software(component: CycloneDxComponent) -> Software:
    return Software(component.purl, component.cpe, entry_of(component).full_name, text_only(component.version))


def _external_software(ref: str) -> Software:
    """Reads a reference to a component in another document, which is an SBOM.

    Most tools use the purl as the reference, and a purl names the package in any SBOM.
    """
    serial = None
    if ref.startswith("urn:cdx:"):
        address, _, ref = ref.removeprefix("urn:cdx:").partition("#")
        serial, ref = address.partition("/")[0].lower(), ref if ref.startswith("pkg:") else unquote(ref)
    return Software(purl=ref if ref.startswith("pkg:") else None, ref=ref, serial=serial)
