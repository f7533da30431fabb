"""Describes software that is queried by CPE, because it has no purl that any database knows."""

import re
from typing import NamedTuple

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.cpes import ANY, Cpe, parse_cpe
from concelier_pipeline.packages.identity.purl_query import Component

# These vendors fix flaws without changing the upstream version, and a CPE's range knows only the upstream version.
_DISTRIBUTION_VENDORS = frozenset(
    {"almalinux", "alpinelinux", "canonical", "centos", "chainguard", "debian", "fedoraproject"}
    | {"opensuse", "redhat", "resf", "rocky", "rockylinux", "suse", "wolfi"}
)
# These vendors also make systems that are no Linux distribution: FreeRTOS, Solaris, Alpine's car radio firmware.
_MIXED_VENDORS = frozenset({"alpine", "amazon", "oracle"})
DEB_OR_RPM_BUILD = re.compile(r"[+~]deb[0-9]|[0-9]ubuntu[0-9]|[.+](?:el|fc|amzn)[0-9]")
_DISTRIBUTION_BUILD = re.compile(rf"{DEB_OR_RPM_BUILD.pattern}|^[0-9.]+[a-z]?-r[0-9]+$|^[0-9]+:")
DISTRIBUTION_BY_CPE = "it is a distribution, or a distribution's build, and a CPE would miss its backports; use purls"


class CpeComponent(NamedTuple):
    # The component as the user gave it: the CPE, or the component's generic purl.
    label: str
    # SBOM tools guess CPEs, and so give several for one component.
    cpes: tuple[Cpe, ...]
    # Whether the component fails `--fail-on` if it cannot be checked.
    is_package: bool = True
    # The component's purl, if its type is one that no public database covers, such as `conan` or `yocto`.
    package: Component | None = None


def cpe_argument(text: str) -> CpeComponent:
    cpe = parse_cpe(text)
    if not cpe or cpe.product == ANY:
        raise UsageError(
            f"{shortened(text, 200)!r} is not a CPE that names a product, such as cpe:2.3:a:haxx:curl:8.1.0"
        )
    return CpeComponent(text, tuple(with_a_part(cpe)))


def with_a_part(cpe: Cpe) -> list[Cpe]:
    return [cpe._replace(part=part) for part in "aoh"] if cpe.part == ANY else [cpe]


def is_of_distribution(cpe: Cpe) -> bool:
    is_linux = "linux" in cpe.product or cpe.product == cpe.vendor
    is_distribution = cpe.vendor in _DISTRIBUTION_VENDORS or (cpe.vendor in _MIXED_VENDORS and is_linux)
    return (cpe.part == "o" and is_distribution) or bool(_DISTRIBUTION_BUILD.search(cpe.version))
