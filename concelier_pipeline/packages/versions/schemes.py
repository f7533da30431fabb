"""Gives each ecosystem's version order. Libraries are imported on first use, so that commands start fast."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cmp_to_key, lru_cache
from typing import Any

from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.distros.rebuilds import upstream_key
from concelier_pipeline.packages.identity.package import key_type
from concelier_pipeline.packages.versions import sort_keys
from concelier_pipeline.packages.versions.cpe_versions import version_order

MAX_VERSION_LENGTH = 128
# The scheme of an ecosystem with no known order. Only ranges that declare themselves SemVer are evaluated there.
UNORDERED = "unordered"
# The scheme of a product that is no package, and also the type in its key. No purl type has a space.
CPE_SCHEME = "cpe name"
DISTRIBUTION_SCHEMES = ("apk", "deb", "rpm")

# A sort key can be compared with any other key of the same scheme. Equal keys need not have equal hashes.
SortKey = Any

_COMMIT = re.compile(r"[0-9a-f]{40}")
_GO_MAJOR = re.compile(r"(?:/|^golang:gopkg\.in/.*\.)v(\d+)$")


def _pypi(text: str) -> SortKey:
    from packaging.version import Version

    return Version(text)


def _gem(text: str) -> SortKey:
    from univers.gem import GemVersion

    GemVersion(text)  # type: ignore[no-untyped-call]
    return _gem_order()(text)


def _older_maven(text: str) -> SortKey:
    from univers.maven import Version

    # univers knows `final` and `ga` as aliases of a plain release, but not `release`.
    return Version(sort_keys.without_java_flavour(text).replace("release", "final"))  # type: ignore[no-untyped-call]


@cache
def _gem_order() -> Callable[[str], SortKey]:
    """Returns a key function that caches RubyGems comparisons.

    A comparison is slow, and the records of one package need the same comparisons again and again.
    """
    from univers.gem import GemVersion

    @lru_cache(maxsize=1 << 14)
    def compare(left: str, right: str) -> Any:
        return GemVersion(left).__cmp__(GemVersion(right))  # type: ignore[no-untyped-call]

    return cmp_to_key(compare)


_SCHEMES: dict[str, Callable[[str], SortKey]] = {
    "actions": sort_keys.semver,
    "apk": sort_keys.apk,
    "bitnami": sort_keys.bitnami,
    "composer": sort_keys.composer,
    CPE_SCHEME: version_order,
    "deb": sort_keys.deb,
    "dotted": sort_keys.dotted,
    "gem": _gem,
    "golang": sort_keys.golang,
    "maven": sort_keys.maven,
    "nuget": sort_keys.nuget,
    "older maven": _older_maven,
    "php": sort_keys.php,
    "pub": sort_keys.pub,
    "pypi": _pypi,
    "rpm": sort_keys.rpm,
    "semver": sort_keys.semver,
    UNORDERED: sort_keys.semver,
}
_BORROWED = {
    **dict.fromkeys(["npm", "cargo", "hex", "swift", "julia", "kubernetes"], "semver"),
    "githubactions": "actions",
    "opam": "deb",
    **dict.fromkeys(["hackage", "ghc", "cran", "bioconductor"], "dotted"),
}


def scheme_of(package_key: str) -> str:
    kind = key_type(upstream_key(package_key))
    return kind if kind in _SCHEMES else _BORROWED.get(kind, UNORDERED)


def sort_key(scheme: str, version: str) -> SortKey | None:
    """Returns the version's sort key, or None if the text is no version of that scheme."""
    return _parsed(scheme, version) if len(version) <= MAX_VERSION_LENGTH else None


@lru_cache(maxsize=1 << 15)
def _parsed(scheme: str, version: str) -> SortKey | None:
    version = version.strip()
    if not version or not version.isascii() or _COMMIT.fullmatch(version):
        return None
    try:
        return _SCHEMES[scheme](version)
    except ValueError:
        return None


def unorderable_reason(version: str) -> str:
    """Returns the reason that is given where a queried version has no place in its order."""
    return f"the version {shortened(version, 80)!r} cannot be ordered"


def in_order(scheme: str, versions: set[str]) -> tuple[str, ...]:
    """Returns the versions sorted, lowest first. Versions that cannot be ordered come last."""
    keys = {version: sort_key(scheme, version) for version in sorted(versions)}
    ordered = sorted((version for version, key in keys.items() if key is not None), key=keys.__getitem__)  # type: ignore[arg-type]
    return *ordered, *(version for version, key in keys.items() if key is None)


def next_above(scheme: str, version: str | None, ordered: Sequence[str]) -> str | None:
    """Returns the first of the `ordered` versions that is later than `version`, or that cannot be ordered.

    If `version` itself is missing or cannot be ordered, returns the last of them.
    """
    if version is None or (current := sort_key(scheme, version)) is None:
        return ordered[-1] if ordered else None
    return next((other for other in ordered if (key := sort_key(scheme, other)) is None or key > current), None)


def fits_go_module(package_key: str, version: str) -> bool:
    """Tells whether a Go module can have this version.

    From major version 2 on, the module's path must end in the major version, or the version in `+incompatible`.
    """
    major = version.removeprefix("v").partition(".")[0]
    if in_path := _GO_MAJOR.search(package_key):
        return major == in_path[1]
    return major in ("0", "1") or version.endswith("+incompatible")
