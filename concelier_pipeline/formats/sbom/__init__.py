"""Reads the components of an SBOM: CycloneDX as JSON or XML, and SPDX 2 or 3 as JSON."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Raw, UnsetType, field
from msgspec.structs import replace

from concelier_pipeline.formats.files.json_values import INPUT_FAULTS, cause_of
from concelier_pipeline.formats.files.wrappers import unwrap
from concelier_pipeline.formats.sbom import cyclonedx, spdx, spdx3
from concelier_pipeline.formats.sbom.cpe_components import CpeChoice, Platforms, cpe_component_of
from concelier_pipeline.formats.sbom.listed import Entries, SbomEntry, SbomObject, text_only
from concelier_pipeline.formats.sbom.ownership import owners_of
from concelier_pipeline.formats.sbom.structure import Structure
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.cpe_query import CpeComponent
from concelier_pipeline.packages.identity.purl_query import Component, parse_query
from concelier_pipeline.packages.identity.purls import split_purl, with_version
from concelier_pipeline.packages.identity.spellings import GO_MODULE, NAME, OPERATING_SYSTEM

MAX_SBOM_BYTES = 128 << 20
MAX_COMPONENTS = 200_000

MAKE_ONE = (
    "To check a lockfile or a folder, make an SBOM of it: syft scan PATH -o cyclonedx-json | concelier match --sbom -"
)
_FORMATS = "a CycloneDX or SPDX document"
KEYS_OF_SBOMS = ("components", "spdxVersion", "@graph")
# Microsoft's sbom-tool writes a Go module's checksum from go.sum where the purl's version belongs.
_GO_CHECKSUM = re.compile(r"(?<=.)@h1(?::|%3A)[^?#]*", re.IGNORECASE)
_NO_PACKAGES = frozenset({"file", "operating-system", "container", "device", "data", "cryptographic-asset"})


class Unusable(NamedTuple):
    component: str
    reason: str
    # True if the component is nevertheless a package, and so may have flaws that went unchecked.
    fails_gate: bool


class Sbom(NamedTuple):
    """Holds what an SBOM lists. Each component appears once, in the document's order."""

    components: tuple[Component, ...]
    unusable: tuple[Unusable, ...]
    # The number of components that are not packages: files, the operating system and the like.
    not_packages: int
    by_cpe: tuple[CpeComponent, ...] = ()
    # The CPEs of all the listed components, which tell what platforms a component runs on.
    platforms: Platforms = Platforms(())
    entries: Entries = {}
    structure: Structure = Structure()
    # True if the SBOM came with a signature. Nothing here checks the signature.
    is_signed: bool = False
    # The name of the SBOM's file, where a report is to show it.
    file: str | None = None

    @property
    def purl_components(self) -> list[Component]:
        """Returns every purl that is looked up, including those that have CPEs beside them."""
        return [*self.components, *(product.package for product in self.by_cpe if product.package)]


class _SbomFields(SbomObject):
    bom_format: str | None = None
    metadata: Any = None
    components: list[cyclonedx.CycloneDxComponent] | None = None
    dependencies: Any = None
    serial_number: Any = None
    version: Any = None
    spdx_version: str | None = None
    name: Any = None
    creation_info: Any = None
    document_describes: Any = None
    packages: Any = None
    relationships: list[spdx.SpdxRelationship] | None = None
    statements: Raw | UnsetType = UNSET
    vulnerabilities: Raw | UnsetType = UNSET
    graph: list[spdx3.SpdxElement] | None = field(default=None, name="@graph")

    @property
    def is_vex(self) -> bool:
        """Tells whether this is OpenVEX, CSAF, or CycloneDX with analysed vulnerabilities and no components."""
        if self.components or self.spdx_version or self.graph:
            return False
        flaws = b"" if self.vulnerabilities is UNSET else bytes(self.vulnerabilities)
        return self.statements is not UNSET or b'"analysis"' in flaws or b'"product_status"' in flaws


def sbom_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. {MAKE_ONE}")
    with path.open("rb") as file:
        return file.read(MAX_SBOM_BYTES + 1)


def read_sbom_file(path: Path) -> Sbom:
    return read_sbom(sbom_bytes(path), str(path))._replace(file=path_text(path))


def read_sbom(data: bytes, name: str, most_bytes: int | None = None) -> Sbom:
    """Reads an SBOM, or raises UsageError with the file's name and the cause.

    `most_bytes` lowers the limit on the SBOM's unpacked size.
    """
    try:
        document, *others = unwrap(data, most_bytes or MAX_SBOM_BYTES, KEYS_OF_SBOMS)
        if others:
            raise ValueError(f"it holds {len(others) + 1} SBOMs, one on each line; give each as a file of its own")
        entries, structure = _contents(document.data)
        listed = list(islice(entries, MAX_COMPONENTS + 1))
        if sum(len(entry.purls) or 1 for entry in listed) > MAX_COMPONENTS:
            raise ValueError(f"it has more than {MAX_COMPONENTS:,} components, which is the limit")
        return _sbom_of(listed, structure._replace(attested=document.subjects))._replace(is_signed=document.is_signed)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}: not {_FORMATS}: {error}. {MAKE_ONE}") from None
    except INPUT_FAULTS as error:
        raise UsageError(f"{name}: {cause_of(error)}") from None


def _contents(data: bytes) -> tuple[Iterable[SbomEntry], Structure]:
    if not data:
        raise ValueError("it is empty")
    if data.startswith(b"<"):
        return cyclonedx.from_xml(data.decode())
    if not data.startswith(b"{"):
        raise ValueError(f"not {_FORMATS}; convert YAML and tag-value to JSON first. {MAKE_ONE}")
    document = msgspec.json.decode(data, type=_SbomFields)
    if document.is_vex:
        raise ValueError("this is a VEX document, and not an SBOM: it has statements on flaws, and no components")
    if document.bom_format == "CycloneDX":
        metadata = msgspec.convert(document.metadata, cyclonedx.Metadata | None)
        components, serial = document.components or [], document.serial_number
        return cyclonedx.contents(metadata, components, document.dependencies, serial, document.version)
    if document.spdx_version:
        packages = msgspec.convert(document.packages or [], list[spdx.SpdxPackage])
        relationships = document.relationships or []
    elif document.graph is not None:
        packages, relationships = list(spdx3.packages_of(document.graph)), list(spdx3.relationships_of(document.graph))
    else:
        raise ValueError(
            f"not {_FORMATS}: it has no `bomFormat` of `CycloneDX`, no `spdxVersion` and no `@graph`. {MAKE_ONE}"
        )
    entries = list(islice(spdx.packages_of(packages, relationships), MAX_COMPONENTS + 1))
    created = text_only(document.creation_info.get("created")) if isinstance(document.creation_info, dict) else None
    structure = spdx.structure_of(entries, relationships, document.document_describes)
    return entries, structure._replace(created=created, title=text_only(document.name))


def _sbom_of(listed: list[SbomEntry], structure: Structure) -> Sbom:
    choice, not_packages = CpeChoice(listed), 0
    # A system that is matched by its CPE, such as FreeRTOS, is not the system that the packages were built for.
    systems = {
        f"{entry.name}-{entry.version}"
        for entry in listed
        if entry.kind == "operating-system" and entry.name and entry.version and not choice.component(entry)
    }
    # An SBOM of several images does not say which package belongs to which system, so only a sole system is used.
    system = {OPERATING_SYSTEM: systems.pop()} if len(systems) == 1 else {}
    components: dict[Component, None] = {}
    unusable: dict[Unusable, None] = {}
    by_cpe: dict[CpeComponent, None] = {}
    entries: dict[Component | CpeComponent, list[SbomEntry]] = defaultdict(list)
    for count, entry in enumerate(listed, 1):
        if product := choice.component(entry):
            by_cpe[product] = None
            entries[product].append(entry)
            # A repository may also be a GitHub Action, which advisories do name by purl.
            if not any("pkg:github/" in purl for purl in filter(None, entry.purls)):
                continue
        version = entry.known_version
        label = shortened(f"{entry.name or f'component {count}'} {version}".strip(), 300)
        if not any(entry.purls):
            if entry.kind in _NO_PACKAGES:
                not_packages += 1
            else:
                unusable[Unusable(label, "it has no purl", entry.is_versioned_library)] = None
        for purl in filter(None, entry.purls):
            try:
                component = _component(purl, version, entry.name or "", system | entry.hints)
                components[component] = None
                entries[component].append(entry)
            except UsageError as error:
                unusable[Unusable(label, str(error), True)] = None
    if not (components or unusable or by_cpe):
        raise ValueError("it lists no components that are packages, so there is nothing to check")
    owners = owners_of(entries, structure.installs)
    # A component is looked up together with its owners if it has any, or else with its CPEs.
    lookups = {
        component: _with_owners_or_cpes(component, owners.get(component, ()), entries[component])
        for component in components
    }
    products = (*by_cpe, *(product for product in lookups.values() if isinstance(product, CpeComponent)))
    return Sbom(
        components=tuple(component for component in lookups.values() if isinstance(component, Component)),
        unusable=tuple(unusable),
        not_packages=not_packages,
        by_cpe=products,
        platforms=Platforms(listed),
        entries={lookups[key] if isinstance(key, Component) else key: found for key, found in entries.items()},
        structure=structure,
    )


def _with_owners_or_cpes(
    component: Component, owners: tuple[Component, ...], entries: list[SbomEntry]
) -> Component | CpeComponent:
    return replace(component, owners=owners) if owners else cpe_component_of(component, entries) or component


def _component(purl: str, version: str, name: str, hints: dict[str, str]) -> Component:
    """Returns the component for a purl, with its version and hints. Raises UsageError if it cannot be looked up."""
    if version:
        purl = _GO_CHECKSUM.sub("", purl)
    if version and not parse_query(purl, tuple(hints.items())).version:
        purl = with_version(purl, version)
    parse_query(purl, tuple(hints.items()))
    parts = split_purl(purl)
    # Some tools write the purl in lower case, and keep the original case in the component's name.
    if name != name.lower() and parts.path.endswith(name.lower()):
        hints = hints | {NAME: name}
    if parts.subpath and name.lower() == f"{parts.path}/{parts.subpath}".lower():
        hints = hints | {GO_MODULE: "yes"}
    return Component(purl, tuple(hints.items()))
