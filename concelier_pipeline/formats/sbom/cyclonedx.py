"""Reads the components of a CycloneDX SBOM, as JSON or XML."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import field

from concelier_pipeline.formats.sbom.listed import SbomEntry, SbomObject, text_only
from concelier_pipeline.formats.sbom.structure import Structure
from concelier_pipeline.packages.identity.purls import split_purl
from concelier_pipeline.packages.identity.spellings import ACTION, GO_MODULE, SOURCE_NAMED

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_TRIVY, _SYFT = "aquasecurity:trivy:", "syft:metadata:"
# Matches Syft's property for a file's path, under any prefix because Red Hat renames it. Trivy's paths are not read,
# since Trivy leaves out the files that a distribution owns.
_LOCATION = re.compile(r"\w+:location:\d+:path")
_IMAGE_NAMES = tuple(f"{_TRIVY}{key}" for key in ("RepoTag", "RepoDigest", "ImageID"))
_DISTRIBUTION_TYPES = frozenset({"deb", "rpm", "apk", "alpm", "portage"})
_SYFT_TYPES = {"go-module": GO_MODULE, "github-action": ACTION, "github-action-workflow": ACTION}


class _Property(SbomObject):
    name: str | None = None
    value: object = None


class CycloneDxComponent(SbomObject):
    type: str | None = None
    name: str | None = None
    version: str | float | None = None
    purl: str | None = None
    reference: object = field(default=None, name="bom-ref")
    properties: list[_Property] | None = None
    components: "list[CycloneDxComponent] | None" = None
    cpe: str | None = None
    group: object = None

    @property
    def ref(self) -> str:
        return self.reference if isinstance(self.reference, str) else self.purl or ""

    @property
    def paths(self) -> list[str]:
        located = (stated for stated in self.properties or () if stated.name and stated.name.endswith(":path"))
        return [str(stated.value) for stated in located if _LOCATION.fullmatch(stated.name or "")]

    def values_of(self, name: str) -> list[str]:
        return [
            stated.value for stated in self.properties or () if stated.name == name and isinstance(stated.value, str)
        ]


class Metadata(SbomObject):
    component: CycloneDxComponent | None = None
    timestamp: object = None


class _Dependency(SbomObject):
    ref: str
    depends_on: list[str] | None = None


def _walk(components: list[CycloneDxComponent]) -> Iterator[CycloneDxComponent]:
    waiting = components[::-1]
    while waiting:
        yield (component := waiting.pop())
        waiting += reversed(component.components or ())


def entry_of(component: CycloneDxComponent) -> SbomEntry:
    cpes = [component.cpe, *component.values_of("syft:cpe23")]
    of_distribution = not _DISTRIBUTION_TYPES.isdisjoint(component.values_of("syft:package:type"))
    return SbomEntry(
        component.name,
        text_only(component.version),
        [component.purl],
        component.type or "",
        _hints(component),
        cpes,
        of_distribution,
        component.ref,
        text_only(component.group),
        component.paths,
        [name for key in _IMAGE_NAMES for name in component.values_of(key)] if component.type == "container" else (),
    )


def contents(
    metadata: Metadata | None,
    components: list[CycloneDxComponent],
    dependencies: object,
    serial: object,
    version: object,
) -> tuple[Iterator[SbomEntry], Structure]:
    subjects = [metadata.component] if metadata and metadata.component else []
    nested = tuple((whole.ref, part.ref) for whole in _walk(subjects + components) for part in whole.components or ())
    links = list(nested)
    # Dependencies play no part in finding flaws, so the SBOM is accepted even if they are invalid.
    with suppress(msgspec.ValidationError):
        needs = msgspec.convert(dependencies or [], list[_Dependency])
        links += [(dependency.ref, part) for dependency in needs for part in dependency.depends_on or ()]
    number = serial.lower().removeprefix("urn:uuid:") if isinstance(serial, str) else None
    # The subject of an SBOM is usually the user's own work, so a subject without a purl is left out and not reported.
    own = [part for subject in subjects for part in ([subject] if _is_listed(subject) else subject.components or ())]
    revision = int(str(version)) if str(version).isdecimal() and len(str(version)) < 10 else 1
    created = text_only(metadata.timestamp) if metadata else None
    structure = Structure(
        tuple(map(entry_of, subjects)), tuple(links), number, nested, revision=revision, created=created
    )
    return map(entry_of, _walk(own + components)), structure


def _is_listed(subject: CycloneDxComponent) -> bool:
    return bool(subject.purl or subject.cpe or subject.type == "operating-system")


def _hints(component: CycloneDxComponent) -> dict[str, str]:
    given = {
        stated.name: stated.value
        for stated in component.properties or ()
        if stated.name and isinstance(stated.value, str)
    }
    hints = {}
    # Red Hat rewrites Syft's purls, and leaves the original in `bom-ref`.
    if isinstance(component.reference, str) and component.purl:
        with suppress(ValueError):
            original, purl = split_purl(component.reference), split_purl(component.purl)
            if original.path.rpartition("/")[2] == purl.path.rpartition("/")[2]:
                hints = {key: value for key, value in original.qualifiers.items() if key in ("distro", "upstream")}
    if source := _trivy_source(given) or _syft_source(given):
        hints["upstream"] = source
    if label := given.get(f"{_TRIVY}Modularitylabel") or given.get(f"{_SYFT}modularityLabel"):
        hints["rpmmod"] = label
    if syft_type := given.get("syft:package:type"):
        hints[_SYFT_TYPES.get(syft_type, SOURCE_NAMED)] = "yes"
    return hints


def _trivy_source(given: dict[str, str]) -> str | None:
    name, epoch, version, release = (
        given.get(f"{_TRIVY}Src{part}") for part in ("Name", "Epoch", "Version", "Release")
    )
    if not (name and version):
        return name
    return f"{name}@{f'{epoch}:' if epoch not in (None, '', '0') else ''}{version}{f'-{release}' if release else ''}"


def _syft_source(given: dict[str, str]) -> str | None:
    name = given.get(f"{_SYFT}source") or given.get(f"{_SYFT}originPackage") or given.get(f"{_SYFT}sourceRpm")
    version = given.get(f"{_SYFT}sourceVersion")
    return f"{name}@{version}" if name and version else name


def from_xml(text: str) -> tuple[Iterator[SbomEntry], Structure]:
    """Reads CycloneDX XML. Raises ValueError if the text is not valid XML, has a DTD, or is not CycloneDX."""
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(text, forbid_dtd=True)
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"not valid XML without a DTD: {error}") from None
    if not root.tag.startswith("{http://cyclonedx.org/schema/bom/"):
        raise ValueError("this XML is no CycloneDX document")
    subject = root.find("{*}metadata/{*}component")
    dependencies = [
        {"ref": dependency.get("ref"), "dependsOn": [part.get("ref") for part in dependency]}
        for dependency in root.iterfind("{*}dependencies//{*}dependency")
    ]
    metadata = Metadata(None if subject is None else _component(subject), root.findtext("{*}metadata/{*}timestamp"))
    return contents(metadata, _components(root), dependencies, root.get("serialNumber"), root.get("version"))


def _components(parent: "Element") -> list[CycloneDxComponent]:
    return [_component(element) for element in parent.iterfind("{*}components/{*}component")]


def _component(element: "Element") -> CycloneDxComponent:
    name, version, purl, cpe, group = (
        (element.findtext(f"{{*}}{tag}") or "").strip() or None for tag in ("name", "version", "purl", "cpe", "group")
    )
    properties = [
        _Property(stated.get("name"), (stated.text or "").strip())
        for stated in element.iterfind("{*}properties/{*}property")
    ]
    return CycloneDxComponent(
        element.get("type"), name, version, purl, element.get("bom-ref"), properties, _components(element), cpe, group
    )
