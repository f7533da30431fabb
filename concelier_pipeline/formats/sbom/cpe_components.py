"""Chooses the SBOM components that are matched by CPE: no database knows their purl, and no distribution built them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.packages.databases import DATABASES, NO_ECOSYSTEM
from concelier_pipeline.packages.identity.cpe_query import (
    DEB_OR_RPM_BUILD,
    CpeComponent,
    is_of_distribution,
    with_a_part,
)
from concelier_pipeline.packages.identity.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, key_type
from concelier_pipeline.packages.identity.purl_query import Component, parse_query, without_epoch
from concelier_pipeline.packages.identity.purls import Purl, split_purl
from concelier_pipeline.packages.identity.spellings import ACTION

# Purls of these types tell where the code is kept, and name no package in a registry.
_NO_REGISTRY = frozenset({"generic", "github", "gitlab", "bitbucket"})
_WORD = re.compile(r"[a-z0-9]{2,}")
# Most purls start with one of these prefixes, which shows without parsing that a database covers the purl.
_COVERED_PURLS = tuple(f"pkg:{ecosystem}/" for ecosystem in DATABASES)


def _purls(entry: SbomEntry) -> list[Purl]:
    try:
        return [split_purl(purl) for purl in filter(None, entry.purls)]
    except ValueError:
        return []


def _leading_numbers(version: str) -> str:
    return re.split(r"[^0-9.]", version, maxsplit=1)[0]


def cpes_of(entry: SbomEntry) -> dict[Cpe, str]:
    """Returns each CPE with its text. The vendor may be `*`, as Yocto writes it where a recipe names none.

    If a CPE has no version, the component's version is used. The component's version also replaces the CPE's if it is
    the version of a deb or rpm build.
    """
    found: dict[Cpe, str] = {}
    version = entry.known_version or next((purl.version for purl in _purls(entry) if purl.version), "")
    for text in filter(None, entry.cpes):
        if (cpe := parse_cpe(text)) and cpe.product != ANY:
            lacks_version = cpe.version == ANY or (cpe.version == NA and cpe.part != "h")
            uses_component_version = version and (lacks_version or DEB_OR_RPM_BUILD.search(version))
            versioned = cpe._replace(version=version.lower()) if uses_component_version else cpe
            found |= dict.fromkeys(with_a_part(versioned), text if versioned == cpe else f"{text} {version}")
    with_vendor = {cpe.product for cpe in found if cpe.vendor != ANY}
    return {cpe: text for cpe, text in found.items() if cpe.vendor != ANY or cpe.product not in with_vendor}


@dataclass
class Platforms:
    """Finds an SBOM's CPEs by product. Syft guesses dozens for every component, so only those asked for are parsed."""

    _listed: Sequence[SbomEntry]
    _by_key: dict[str, list[Cpe]] = field(default_factory=dict, compare=False)

    @cached_property
    def _by_word(self) -> dict[str, list[SbomEntry]]:
        found = defaultdict(list)
        for entry in self._listed:
            for word in set(_WORD.findall(unquote(" ".join(filter(None, entry.cpes))).lower())):
                found[word].append(entry)
        return found

    def of_product(self, cpe_key: str) -> list[Cpe]:
        if cpe_key not in self._by_key:
            words = _WORD.findall(cpe_key)
            entries = min((self._by_word.get(word, []) for word in words), key=len) if words else self._listed
            self._by_key[cpe_key] = [cpe for entry in entries for cpe in cpes_of(entry) if cpe.key == cpe_key]
        return self._by_key[cpe_key]


def cpe_component_of(component: Component, entries: Sequence[SbomEntry]) -> CpeComponent | None:
    """Returns the CPEs beside a purl of a type that no database covers, such as `pkg:yocto` or `pkg:conan`.

    Returns None for a distribution's package, because matching by CPE would miss the distribution's backports.
    """
    if not any(any(entry.cpes) for entry in entries) or component.purl.startswith(_COVERED_PURLS):
        return None
    purl_type = key_type(parse_query(component.purl, component.hints).package.key)
    if purl_type in (*DATABASES, *DISTRIBUTION_TYPES, *NO_ECOSYSTEM) or any(map(_is_distribution_package, entries)):
        return None
    cpes = tuple(dict.fromkeys(cpe for entry in entries for cpe in cpes_of(entry)))
    return CpeComponent(component.purl, cpes, package=component) if cpes else None


def _is_distribution_package(entry: SbomEntry) -> bool:
    return entry.of_distribution or any(purl.type in DISTRIBUTION_TYPES for purl in _purls(entry))


def _words(*texts: str) -> set[str]:
    return set(re.findall("[a-z]+", " ".join(texts).lower())) - {"linux", "os"}


class CpeChoice:
    """Decides which entries of one SBOM are matched by CPE."""

    def __init__(self, listed: Sequence[SbomEntry]) -> None:
        # The name and version of each of the distribution's packages, keyed by the numbers that start the version.
        self._installed: dict[str, set[tuple[str, str]]] = defaultdict(set)
        # What the purls of those packages call their distribution, such as `redhat` and `rhel-9.4`.
        self._distributions: set[str] = set()
        for entry in filter(_is_distribution_package, listed if any(any(entry.cpes) for entry in listed) else ()):
            purls, version = _purls(entry), without_epoch(entry.known_version)
            names = [entry.name, entry.hints.get("upstream"), *(purl.qualifiers.get("upstream") for purl in purls)]
            self._installed[_leading_numbers(version)].update((name.lower(), version) for name in names if name)
            for purl in purls:
                self._distributions.update((purl.path.rpartition("/")[0], purl.qualifiers.get("distro", "")))

    def component(self, entry: SbomEntry) -> CpeComponent | None:
        if not any(entry.cpes) or entry.of_distribution or ACTION in entry.hints:
            return None
        types = {purl.type for purl in _purls(entry)}
        if not types <= _NO_REGISTRY or (any(entry.purls) and not types):
            return None
        if not (cpes := cpes_of(entry)) or any(self._is_installed(entry.name, cpe.version) for cpe in cpes):
            return None
        is_system = entry.kind == "operating-system"
        if is_system and (any(map(is_of_distribution, cpes)) or self._is_checked_by_packages(entry, cpes)):
            return None
        purl = next(filter(None, entry.purls), None)
        label = purl if purl and "@" in purl and types == {"generic"} else next(iter(cpes.values()))
        # Syft gives a generic purl and guessed CPEs to any program that it finds, so such a program fails no gate if it
        # is not checked. The CPEs of a system or of a build recipe (which Yocto gives the vendor `*`) are not guesses.
        is_stated = is_system or any(cpe.vendor == ANY for cpe in cpes)
        is_package = (entry.is_versioned_library and not purl) or (
            is_stated and any(cpe.version != ANY for cpe in cpes)
        )
        return CpeComponent(label, tuple(cpes), is_package)

    def _is_checked_by_packages(self, system: SbomEntry, cpes: Iterable[Cpe]) -> bool:
        """Tells whether the SBOM's packages belong to this system. No packages belong to a kernel or to FreeRTOS."""
        if not self._installed or any(cpe.product == "linux_kernel" for cpe in cpes):
            return False
        distributions = _words(*self._distributions)
        names = _words(system.name or "", *(f"{cpe.vendor} {cpe.product}" for cpe in cpes))
        return not distributions or not distributions.isdisjoint(names)

    def _is_installed(self, name: str | None, version: str) -> bool:
        """Tells whether a program belongs to one of the distribution's installed packages.

        Syft also lists a package's programs, as `pkg:generic`: `postgresql` 11.15 beside the deb `postgresql-11`.
        """
        packages = self._installed.get(_leading_numbers(version), ())
        return bool(name) and any(
            package.startswith(str(name).lower()) and build.startswith(version) for package, build in packages
        )
