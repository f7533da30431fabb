"""Rewrites the graph of an SPDX 3 document as the packages and relationships of SPDX 2, which one reader then reads."""

from collections.abc import Iterator

from msgspec import field

from concelier_pipeline.formats.sbom.listed import SbomObject
from concelier_pipeline.formats.sbom.spdx import SpdxPackage, SpdxReference, SpdxRelationship
from concelier_pipeline.model.text import shortened

# The specification writes `dependsOn`, and Microsoft's sbom-tool `DEPENDS_ON`.
_RELATIONSHIPS = {"dependson": "DEPENDS_ON", "contains": "CONTAINS", "describes": "DESCRIBES", "other": "OTHER"}


class _Identifier(SbomObject):
    external_identifier_type: str = ""
    identifier: str | None = None


class SpdxElement(_Identifier):
    """Holds any element of the graph.

    Microsoft's sbom-tool makes each identifier an element of its own, and packages refer to that element by its id.
    """

    type: str = ""
    spdx_id: str = ""
    name: str | None = None
    version: str | None = field(default=None, name="software_packageVersion")
    purl: str | None = field(default=None, name="software_packageUrl")
    purpose: str | None = field(default=None, name="software_primaryPurpose")
    source_info: str | None = field(default=None, name="software_sourceInfo")
    external_identifier: list[_Identifier | str] | None = None
    root_element: object = None
    relationship_type: str = ""
    origin: object = field(default=None, name="from")
    to: object = None
    comment: object = None


def packages_of(graph: list[SpdxElement]) -> Iterator[SpdxPackage]:
    """Raises ValueError if a package refers to a missing identifier, since that may have been its purl."""
    identifiers = {element.spdx_id: element for element in graph if element.external_identifier_type}
    for element in graph:
        references = [SpdxReference("purl", element.purl)] if element.purl else []
        for stated in element.external_identifier or ():
            if identifier := identifiers.get(stated) if isinstance(stated, str) else stated:
                kind = identifier.external_identifier_type
                references.append(SpdxReference("purl" if kind == "packageUrl" else kind, identifier.identifier))
            elif element.type.endswith("Package"):
                raise ValueError(
                    f"a package refers to the identifier {shortened(str(stated), 200)!r}, which the document lacks"
                )
        if references or element.type.endswith("Package"):
            package = SpdxPackage(
                element.spdx_id, element.name, element.version, element.purpose, element.source_info, references
            )
            if package.purls or element.type.endswith("Package"):
                yield package


def relationships_of(graph: list[SpdxElement]) -> Iterator[SpdxRelationship]:
    for element in graph:
        yield from (SpdxRelationship(element.spdx_id, "DESCRIBES", root) for root in _ids(element.root_element))
        kind = element.relationship_type.replace("_", "").lower()
        comment = element.comment if isinstance(element.comment, str) else None
        for origin in _ids(element.origin)[:1]:
            if kind == "generates":
                yield from (SpdxRelationship(built, "GENERATED_FROM", origin) for built in _ids(element.to))
            elif kind in _RELATIONSHIPS:
                yield from (SpdxRelationship(origin, _RELATIONSHIPS[kind], to, comment) for to in _ids(element.to))


def _ids(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, str)]
