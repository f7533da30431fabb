"""Reads the packages and relationships of an SPDX 2 document in JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import field

from concelier_pipeline.formats.sbom.listed import SbomEntry, SbomObject, text_only
from concelier_pipeline.formats.sbom.structure import Structure
from concelier_pipeline.packages.identity.purls import split_purl
from concelier_pipeline.packages.identity.spellings import ACTION, BINARIES, SOURCE_NAMED

# The next constants match the `sourceInfo` texts that Trivy ("built package from") and Syft ("acquired package info
# from") write.
_BUILT_FROM = re.compile(r"built package from: (\S+)(?: (\S+))?")
_FOUND_BY_SYFT = "acquired package info from"
_IN_PACKAGE_DATABASE = re.compile(rf"{_FOUND_BY_SYFT} (?:DPKG|RPM|APK|ALPM|portage) DB|built package from:")
_FOUND_IN_FILES = re.compile(rf"{_FOUND_BY_SYFT} [^:]*: (.+)")
_OWNERSHIP = "ownership-by-file-overlap"
_MODULE_LABEL = "Modularitylabel: "
_KINDS = {"operatingsystem": "operating-system"}


class SpdxReference(SbomObject):
    reference_type: str = ""
    reference_locator: str | None = None


class _Annotation(SbomObject):
    comment: str | None = None


class SpdxPackage(SbomObject):
    id: str = field(default="", name="SPDXID")
    name: str | None = None
    version_info: str | float | None = None
    primary_package_purpose: str | None = None
    source_info: str | None = None
    external_refs: list[SpdxReference] | None = None
    annotations: list[_Annotation] | None = None
    attribution_texts: list[str] | None = None

    @property
    def cpes(self) -> list[str | None]:
        return [ref.reference_locator for ref in self.external_refs or () if "cpe2" in ref.reference_type.lower()]

    @property
    def purls(self) -> list[str | None]:
        return [
            ref.reference_locator for ref in self.external_refs or () if ref.reference_type.lower().endswith("purl")
        ]


class SpdxRelationship(SbomObject):
    spdx_element_id: str | None = None
    relationship_type: str | None = None
    related_spdx_element: str | None = None
    comment: str | None = None


def _kind(purpose: str | None) -> str:
    word = re.sub("[-_]", "", purpose or "").lower()
    return _KINDS.get(word, word)


def _hints(source_info: str | None) -> dict[str, str]:
    if built := _BUILT_FROM.match(source_info or ""):
        return {"upstream": "@".join(filter(None, built.groups()))}
    if not (source_info or "").startswith(_FOUND_BY_SYFT):
        return {}
    return {ACTION if "GitHub Action" in (source_info or "") else SOURCE_NAMED: "yes"}


def _paths(source_info: str | None) -> list[str]:
    return found[1].split(", ") if (found := _FOUND_IN_FILES.match(source_info or "")) else []


def packages_of(packages: list[SpdxPackage], relationships: list[SpdxRelationship]) -> Iterator[SbomEntry]:
    by_id = {package.id: package for package in packages}
    sources = {
        relationship.spdx_element_id: source
        for relationship in relationships
        if relationship.relationship_type == "GENERATED_FROM"
        and (source := _as_source(by_id.get(relationship.related_spdx_element or "")))
    }
    # Debian's `linux` is only ever a source package, so an image contains only those parts of it that the listed
    # binaries hold.
    built = (_as_source(by_id.get(ref or "")) for ref, source in sources.items() if source.startswith("linux@"))
    of_linux = sorted({(binary or "?").partition("@")[0] for binary in built})
    for package in packages:
        hints = ({"upstream": sources[package.id]} if package.id in sources else {}) | _hints(package.source_info)
        if of_linux and (_as_source(package) or "").startswith("linux@"):
            hints[BINARIES] = " ".join(of_linux)
        for note in (
            *(package.attribution_texts or ()),
            *(annotation.comment or "" for annotation in package.annotations or ()),
        ):
            if note.startswith(_MODULE_LABEL):
                hints["rpmmod"] = note.removeprefix(_MODULE_LABEL)
        kind = (
            "operating-system"
            if package.id.startswith("SPDXRef-OperatingSystem")
            else _kind(package.primary_package_purpose)
        )
        of_distribution = bool(_IN_PACKAGE_DATABASE.match(package.source_info or ""))
        yield SbomEntry(
            package.name,
            text_only(package.version_info),
            package.purls,
            kind,
            hints,
            package.cpes,
            of_distribution,
            package.id,
            paths=_paths(package.source_info),
        )


def structure_of(entries: list[SbomEntry], relationships: list[SpdxRelationship], describes: object) -> Structure:
    """Reads the relationships.

    CONTAINS does not count as a dependency, since an image contains a package no matter which program needs it.
    """
    pairs = defaultdict(list)
    for relationship in relationships:
        kind = _OWNERSHIP if (relationship.comment or "").startswith(_OWNERSHIP) else relationship.relationship_type
        pairs[kind].append((relationship.spdx_element_id or "", relationship.related_spdx_element or ""))
    described = [ref for _, ref in pairs["DESCRIBES"]] + (describes if isinstance(describes, list) else [])
    links = [*pairs["DEPENDS_ON"], *((whole, part) for part, whole in pairs["DEPENDENCY_OF"])]
    subjects = set(map(str, described))
    installs = (*pairs[_OWNERSHIP], *pairs["CONTAINS"], *((whole, part) for part, whole in pairs["CONTAINED_BY"]))
    return Structure(tuple(entry for entry in entries if entry.ref in subjects), tuple(links), None, installs)


def _as_source(package: SpdxPackage | None) -> str | None:
    """Returns `name@version` if the package is a deb, apk or rpm package, as Red Hat's and Docker's sources are.

    apko's GENERATED_FROM relationships lead to the upstream project's own code, which is not a source package.
    """
    for purl in filter(None, package.purls if package else ()):
        with suppress(ValueError):
            if (parts := split_purl(purl)).type in ("deb", "apk", "rpm"):
                return "@".join(filter(None, (parts.path.rpartition("/")[2], parts.version)))
    return None
