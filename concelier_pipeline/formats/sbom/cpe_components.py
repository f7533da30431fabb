"""Which of an SBOM's components are matched by CPE: those with no purl or a generic one, that are no distribution's."""

from collections import defaultdict
from collections.abc import Sequence

from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.packages.cpe_query import CpeComponent, is_of_distribution, with_a_part
from concelier_pipeline.packages.cpes import ANY, Cpe, parse_cpe
from concelier_pipeline.packages.identity import DISTRIBUTION_TYPES
from concelier_pipeline.packages.purls import split_purl
from concelier_pipeline.packages.query import without_epoch


def _purl_types(entry: SbomEntry) -> set[str]:
    try:
        return {split_purl(purl).type for purl in filter(None, entry.purls)}
    except ValueError:
        return {"malformed"}


def cpes_of(entry: SbomEntry) -> dict[Cpe, str]:
    """Each with its text. One that has no version takes its component's."""
    found: dict[Cpe, str] = {}
    for text in filter(None, entry.cpes):
        if (cpe := parse_cpe(text)) and ANY not in cpe[1:3]:
            versioned = cpe._replace(version=entry.known_version.lower() or ANY) if cpe.version == ANY else cpe
            found |= dict.fromkeys(
                with_a_part(versioned), text if versioned == cpe else f"{text} {entry.known_version}"
            )
    return found


class CpeChoice:
    """For one SBOM."""

    def __init__(self, listed: Sequence[SbomEntry]) -> None:
        # By name, the versions of the distribution's packages. Syft also lists their programs, as `pkg:generic`.
        self._installed = defaultdict(list)
        for entry in listed if any(any(one.cpes) for one in listed) else ():
            if entry.of_distribution or not DISTRIBUTION_TYPES.isdisjoint(_purl_types(entry)):
                self._installed[entry.name].append(without_epoch(entry.known_version))

    def component(self, entry: SbomEntry) -> CpeComponent | None:
        if not any(entry.cpes) or not _purl_types(entry) <= {"generic"} or not (cpes := cpes_of(entry)):
            return None
        if any(version.startswith(entry.known_version) for version in self._installed.get(entry.name, ())):
            return None
        # The system of an image is checked through its packages.
        if entry.kind == "operating-system" and (self._installed or any(map(is_of_distribution, cpes))):
            return None
        purl = next(filter(None, entry.purls), None)
        label = purl if purl and "@" in purl else next(iter(cpes.values()))
        return CpeComponent(label, tuple(cpes), is_package=entry.is_versioned_library and not purl)
