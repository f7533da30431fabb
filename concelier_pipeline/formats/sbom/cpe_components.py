"""Which of an SBOM's components are matched by CPE: those that no database knows by purl, and no distribution built."""

import re
from collections import defaultdict
from collections.abc import Sequence

from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.packages.cpe_query import DEB_OR_RPM_BUILD, CpeComponent, is_of_distribution, with_a_part
from concelier_pipeline.packages.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.identity import DISTRIBUTION_TYPES
from concelier_pipeline.packages.purls import Purl, split_purl
from concelier_pipeline.packages.query import without_epoch
from concelier_pipeline.packages.spellings import ACTION

# These tell where the code is kept, and name no package.
_NO_REGISTRY = frozenset({"generic", "github", "gitlab", "bitbucket"})


def _purls(entry: SbomEntry) -> list[Purl]:
    try:
        return [split_purl(purl) for purl in filter(None, entry.purls)]
    except ValueError:
        return []


def _leading_numbers(version: str) -> str:
    return re.split(r"[^0-9.]", version, maxsplit=1)[0]


def cpes_of(entry: SbomEntry) -> dict[Cpe, str]:
    """Each with its text. One that has no version takes its component's, as does that of a distribution's build."""
    found: dict[Cpe, str] = {}
    version = entry.known_version or next((purl.version for purl in _purls(entry) if purl.version), "")
    for text in filter(None, entry.cpes):
        if (cpe := parse_cpe(text)) and ANY not in cpe[1:3]:
            lacks_one = cpe.version == ANY or (cpe.version == NA and cpe.part != "h")
            takes_it = version and (lacks_one or DEB_OR_RPM_BUILD.search(version))
            versioned = cpe._replace(version=version.lower()) if takes_it else cpe
            found |= dict.fromkeys(with_a_part(versioned), text if versioned == cpe else f"{text} {version}")
    return found


class CpeChoice:
    """For one SBOM."""

    def __init__(self, listed: Sequence[SbomEntry]) -> None:
        # By the numbers that their versions start with, the distribution's packages as a name and a version.
        self._installed: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for entry in listed if any(any(one.cpes) for one in listed) else ():
            purls = _purls(entry)
            if entry.of_distribution or any(purl.type in DISTRIBUTION_TYPES for purl in purls):
                version = without_epoch(entry.known_version)
                names = [entry.name, entry.hints.get("upstream"), *(purl.qualifiers.get("upstream") for purl in purls)]
                self._installed[_leading_numbers(version)].update((name.lower(), version) for name in names if name)

    def component(self, entry: SbomEntry) -> CpeComponent | None:
        if not any(entry.cpes) or entry.of_distribution or ACTION in entry.hints:
            return None
        types = {purl.type for purl in _purls(entry)}
        if not types <= _NO_REGISTRY or (any(entry.purls) and not types):
            return None
        if not (cpes := cpes_of(entry)) or any(self._is_installed(entry.name, cpe.version) for cpe in cpes):
            return None
        # The system of an image is checked through its packages. A kernel may have been built apart from those.
        is_checked_by_packages = self._installed and all(cpe.product != "linux_kernel" for cpe in cpes)
        if entry.kind == "operating-system" and (is_checked_by_packages or any(map(is_of_distribution, cpes))):
            return None
        purl = next(filter(None, entry.purls), None)
        label = purl if purl and "@" in purl and types == {"generic"} else next(iter(cpes.values()))
        return CpeComponent(label, tuple(cpes), is_package=entry.is_versioned_library and not purl)

    def _is_installed(self, name: str | None, version: str) -> bool:
        """Syft lists a package's programs too, as `pkg:generic`: `postgresql` 11.15 beside the deb `postgresql-11`."""
        packages = self._installed.get(_leading_numbers(version), ())
        return bool(name) and any(
            package.startswith(str(name).lower()) and build.startswith(version) for package, build in packages
        )
