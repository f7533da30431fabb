"""Which named versions can bear witness to a dispute, and which tells most."""

import re
from collections.abc import Iterable

from concelier_pipeline.packages.versions import scheme_of, sort_key

_RELEASE = re.compile(r"v?[\d.]+(\+incompatible)?")
_ROLES = ("bound", "listed", "fixed")
_GO_MAJOR = re.compile(r"(?:/|^golang:gopkg\.in/.*\.)v(\d+)$")


def best_first(package_key: str, named: Iterable[tuple[str, str]]) -> list[str]:
    """Releases before pre-releases; then a stated fix, a listed version, any other bound; then the newest."""
    scheme = scheme_of(package_key)
    ranked = sorted(
        (bool(_RELEASE.fullmatch(version)), _ROLES.index(role), sort_key(scheme, version), version)
        for role, version in named
        if _can_exist(package_key, scheme, version)
    )
    return list(dict.fromkeys(version for *_, version in reversed(ranked)))


def _can_exist(package_key: str, scheme: str, version: str) -> bool:
    # `0` is "from the start", and `1.2.0-0` is SemVer's way to say "before any pre-release of 1.2.0".
    if version == "0" or (version.endswith("-0") and scheme in ("semver", "golang")):
        return False
    return scheme != "golang" or _fits_module(package_key, version)


def _fits_module(package_key: str, version: str) -> bool:
    """From version 2 on, Go wants the major version in the module's path, or `+incompatible`."""
    major = version.removeprefix("v").partition(".")[0]
    if in_path := _GO_MAJOR.search(package_key):
        return major == in_path[1]
    return major in ("0", "1") or version.endswith("+incompatible")
