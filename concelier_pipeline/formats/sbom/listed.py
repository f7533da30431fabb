"""What CycloneDX and SPDX both give of a component."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.packages.identity.cpe_query import CpeComponent
from concelier_pipeline.packages.identity.purl_query import Component


class SbomObject(Struct, rename="camel"):
    """Only the fields that matter are decoded."""


class SbomEntry(NamedTuple):
    name: str | None
    version: str | None
    purls: list[str | None]
    # As CycloneDX's types: `library`, `file`, `operating-system` and so on.
    kind: str
    # What the document says of it outside its purl, as the qualifiers that would say it.
    hints: dict[str, str]
    cpes: Sequence[str | None] = ()
    # The tool found it in a distribution's package database, whatever purl it gave it.
    of_distribution: bool = False
    # By which the document refers to it.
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
    """As a number, 1.10 has become 1.1, so it is no version to rely on."""
    return version if isinstance(version, str) else None
