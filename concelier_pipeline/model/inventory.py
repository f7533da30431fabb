"""Defines an item of a watched product's inventory, and the form in which names are compared in a search."""

import re

from msgspec import Struct

_SEPARATORS = re.compile(r"[-_.\s]+")
_GO_MAJOR = re.compile(r"/v\d+$")


class InventoryItem(Struct, frozen=True, array_like=True, gc=False):
    """Describes one component of a watch's SBOM. It is stored as an array, so a new field goes last, with a default."""

    # The component as a match's report names it: by its purl, or else by its CPE, or else by its name and version.
    label: str
    name: str
    version: str | None = None
    # The purl's type, with the distribution for an operating system's package. None if the component has no usable
    # purl.
    ecosystem: str | None = None
    release: str = ""
    # The source package that the component was built from, if that has another name or version.
    source: str | None = None
    source_version: str | None = None
    # The keys of the packages and products that a match looks up for the component. Empty if the component has no
    # usable purl or CPE.
    keys: tuple[str, ...] = ()
    # The `Cpe.key` of each CPE that the SBOM gives the component, whether or not a match uses that CPE.
    cpes: tuple[str, ...] = ()
    # The reason why the last run could not check the component.
    unchecked: str | None = None

    @property
    def search_names(self) -> list[str]:
        """Returns the names that a search by name looks in."""
        return [search_form(name) for name in (self.name, self.source) if name]


def search_form(name: str) -> str:
    """Returns a name without the differences that people do not mean: `Zope.Interface` gives `zope-interface`."""
    return _SEPARATORS.sub("-", name.strip().lower()).replace(":", "/")


def short_name(key: str) -> str:
    """Returns the last part of a package's or a product's key: `maven:org.example/Log4j` gives `log4j`."""
    path = _GO_MAJOR.sub("", key.partition(" ")[0])
    return search_form(path).rpartition("/")[2]
