"""CycloneDX's `vulnerabilities`, alone or in an SBOM."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote

import msgspec

from concelier_pipeline.formats.sbom.cyclonedx import CycloneDxComponent, entry_of
from concelier_pipeline.formats.sbom.listed import SbomObject, text_only
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.model.vex import CLEARING, Software, Target, VexNote, VexStatement, VexStatus

_State = Literal["not_affected", "false_positive", "resolved", "resolved_with_pedigree", "exploitable", "in_triage"]
_STATUSES: dict[str, VexStatus] = {
    "not_affected": "not_affected",
    "false_positive": "not_affected",
    "resolved": "fixed",
    "resolved_with_pedigree": "fixed",
    "exploitable": "affected",
    "in_triage": "under_investigation",
    # Of one version.
    "unaffected": "not_affected",
    "affected": "affected",
    "unknown": "under_investigation",
}


class _Named(SbomObject):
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


class _Vulnerability(SbomObject):
    id: str | None = None
    references: list[_Named] | None = None
    analysis: _Analysis | None = None
    affects: list[_Affects] | None = None


class _Metadata(SbomObject):
    timestamp: str | None = None
    authors: list[_Named] | None = None
    supplier: _Named | None = None
    manufacturer: _Named | None = None
    component: CycloneDxComponent | None = None


class _Document(SbomObject):
    metadata: _Metadata | None = None
    components: list[CycloneDxComponent] | None = None
    vulnerabilities: list[_Vulnerability] | None = None


def statements_of(stated: dict[str, Any], name: str) -> list[VexStatement]:
    document = msgspec.convert(stated, _Document)
    if document.vulnerabilities is None:
        raise ValueError("this CycloneDX document has no `vulnerabilities`. Give an SBOM with --sbom.")
    metadata = document.metadata or _Metadata()
    by_ref, waiting = {}, [*(document.components or ()), *filter(None, [metadata.component])]
    while waiting:
        one = waiting.pop()
        by_ref[str(one.reference)] = _software(one)
        waiting += one.components or ()
    # A scanner's report has `vulnerabilities` too, but without a state they are nobody's judgment.
    judged = (one for one in document.vulnerabilities if one.analysis and one.analysis.state)
    return [statement for one in judged for statement in _statements(one, metadata, by_ref, name)]


def _statements(
    flaw: _Vulnerability, metadata: _Metadata, by_ref: dict[str, Software], name: str
) -> Iterator[VexStatement]:
    analysis, subject = flaw.analysis or _Analysis(), _software(metadata.component) if metadata.component else None
    by_status: dict[VexStatus, list[Target]] = defaultdict(list)
    for affects in flaw.affects or ():
        software = by_ref.get(affects.ref) or _elsewhere(affects.ref)
        within = None if software == subject else subject
        for versions in affects.versions or [_Versions()]:
            status = _STATUSES[versions.status or analysis.state or ""]
            by_status[status].append(Target(software, within, versions.version or versions.range))
    people = (*(metadata.authors or ()), metadata.supplier, metadata.manufacturer)
    author = next((one.name for one in people if one and one.name), "an unnamed author")
    at = analysis.last_updated or analysis.first_issued or metadata.timestamp
    names = tuple(filter(None, (flaw.id, *(one.id for one in flaw.references or ()))))
    # Of two statements with one date the later counts, so those that clear come first.
    in_order = sorted(by_status.items(), key=lambda pair: pair[0] not in CLEARING)
    for status, targets in in_order or [(_STATUSES[analysis.state or ""], [])]:
        note = VexNote(status, author, analysis.detail or "", analysis.justification, at and parse_time(at), None, name)
        yield VexStatement(names, tuple(targets), note)


def _software(component: CycloneDxComponent) -> Software:
    return Software(component.purl, component.cpe, entry_of(component).full_name, text_only(component.version))


def _elsewhere(ref: str) -> Software:
    """A reference into an SBOM. Most tools use the purl for it, which names the package in any SBOM."""
    serial = None
    if ref.startswith("urn:cdx:"):
        address, _, ref = ref.removeprefix("urn:cdx:").partition("#")
        serial, ref = address.partition("/")[0].lower(), ref if ref.startswith("pkg:") else unquote(ref)
    return Software(purl=ref if ref.startswith("pkg:") else None, ref=ref, serial=serial)
