"""CycloneDX, as JSON or XML."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import field

from concelier_pipeline.formats.sbom.listed import SbomEntry, SbomObject, text_only
from concelier_pipeline.packages.purls import split_purl
from concelier_pipeline.packages.spellings import ACTION, GO_MODULE, SOURCE_NAMED

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_TRIVY, _SYFT = "aquasecurity:trivy:", "syft:metadata:"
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

    def values_of(self, name: str) -> list[str]:
        return [one.value for one in self.properties or () if one.name == name and isinstance(one.value, str)]


class Metadata(SbomObject):
    component: CycloneDxComponent | None = None


def components_of(metadata: Metadata | None, components: list[CycloneDxComponent]) -> Iterator[SbomEntry]:
    # What the SBOM describes is mostly the user's own work, so it needs no purl.
    subject = metadata.component if metadata else None
    listed = subject and (subject.purl or subject.cpe or subject.type == "operating-system")
    waiting = [*([subject] if subject and listed else (subject and subject.components) or []), *components][::-1]
    while waiting:
        one = waiting.pop()
        cpes = [one.cpe, *one.values_of("syft:cpe23")]
        of_distribution = not _DISTRIBUTION_TYPES.isdisjoint(one.values_of("syft:package:type"))
        yield SbomEntry(
            one.name, text_only(one.version), [one.purl], one.type or "", _hints(one), cpes, of_distribution
        )
        waiting += reversed(one.components or ())


def _hints(component: CycloneDxComponent) -> dict[str, str]:
    given = {one.name: one.value for one in component.properties or () if one.name and isinstance(one.value, str)}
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


def from_xml(text: str) -> tuple[Metadata, list[CycloneDxComponent]]:
    """Raises ValueError."""
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(text, forbid_dtd=True)
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"not valid XML without a DTD: {error}") from None
    if not root.tag.startswith("{http://cyclonedx.org/schema/bom/"):
        raise ValueError("this XML is no CycloneDX document")
    subject = root.find("{*}metadata/{*}component")
    return Metadata(None if subject is None else _component(subject)), _components(root)


def _components(parent: "Element") -> list[CycloneDxComponent]:
    return [_component(element) for element in parent.iterfind("{*}components/{*}component")]


def _component(element: "Element") -> CycloneDxComponent:
    name, version, purl, cpe = (
        (element.findtext(f"{{*}}{tag}") or "").strip() or None for tag in ("name", "version", "purl", "cpe")
    )
    properties = [
        _Property(one.get("name"), (one.text or "").strip()) for one in element.iterfind("{*}properties/{*}property")
    ]
    return CycloneDxComponent(
        element.get("type"), name, version, purl, element.get("bom-ref"), properties, _components(element), cpe
    )
