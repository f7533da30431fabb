"""Holds the fields of a component that CycloneDX and SPDX have in common."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.packages.identity.cpe_query import CpeComponent
from concelier_pipeline.packages.identity.purl_query import Component


class SbomObject(Struct, rename="camel"):
    """The base of the structs that decode an SBOM. Each struct declares only the fields that are needed."""


class SbomEntry(NamedTuple):
    name: str | None
    version: str | None
    purls: list[str | None]
    # The component's type, in CycloneDX's terms: `library`, `file`, `operating-system` and so on.
    kind: str
    # The facts that the document gives outside the purl, such as the source package, written as purl qualifiers.
    hints: dict[str, str]
    cpes: Sequence[str | None] = ()
    # True if the tool found the component in a distribution's package database, whatever purl the tool gave it.
    of_distribution: bool = False
    # The id by which the document refers to the component.
    ref: str = ""
    group: str | None = None
    # The files in which the tool found the component.
    paths: Sequence[str] = ()
    # The further tags and digests of a container image.
    image_names: Sequence[str] = ()

    @property
    def full_name(self) -> str | None:
        return f"{self.group}/{self.name}" if self.group else self.name

    @property
    def known_version(self) -> str:
        version = (self.version or "").strip()
        return "" if version.upper() in ("NOASSERTION", "NONE", "UNKNOWN") else version

    @property
    def is_versioned_library(self) -> bool:
        return bool(self.known_version) and self.kind in ("library", "framework")


# Maps each component that can be matched to the entries that list it. An SBOM may list one package in several places.
Entries = Mapping[Component | CpeComponent, Sequence[SbomEntry]]


def text_only(version: object) -> str | None:
    """Returns the value only if it is text. A version written as a number is unreliable: 1.10 has become 1.1."""
    return version if isinstance(version, str) else None
