"""Which package a record or a query means, however it is spelled."""

import re
from functools import lru_cache

from msgspec import Struct

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.packages.purls import MAX_PURL_LENGTH, Purl, join_purl, split_purl, tidy_path
from concelier_pipeline.packages.releases import base_release, ecosystem_release, tagged_release

# OSV ecosystem, in lower case, to purl type and namespace.
_ECOSYSTEMS = {
    "pypi": "pypi", "npm": "npm", "maven": "maven", "go": "golang", "crates.io": "cargo", "rubygems": "gem",
    "nuget": "nuget", "packagist": "composer", "hex": "hex", "pub": "pub", "hackage": "hackage", "cran": "cran",
    "swifturl": "swift", "conancenter": "conan", "julia": "julia", "opam": "opam", "bitnami": "bitnami",
    "oss-fuzz": "generic",
    "debian": "deb/debian", "ubuntu": "deb/ubuntu", "echo": "deb/echo",
    "alpine": "apk/alpine", "wolfi": "apk/wolfi", "chainguard": "apk/chainguard", "minimos": "apk/minimos",
    "alpaquita": "apk/alpaquita",
    "red hat": "rpm/redhat", "almalinux": "rpm/almalinux", "rocky linux": "rpm/rocky-linux", "suse": "rpm/suse",
    "opensuse": "rpm/opensuse", "mageia": "rpm/mageia", "openeuler": "rpm/openeuler", "azure linux": "rpm/azure-linux",
}  # fmt: skip
# What GitHub, purls and people call them.
_OTHER_NAMES = {
    "pip": "pypi", "python": "pypi", "golang": "go", "cargo": "crates.io", "rust": "crates.io", "crates": "crates.io",
    "gem": "rubygems", "ruby": "rubygems", "composer": "packagist", "erlang": "hex", "swift": "swifturl",
    "conan": "conancenter", "actions": "github actions", "redhat": "red hat", "rhel": "red hat",
}  # fmt: skip
OSV_ECOSYSTEMS = (
    "AlmaLinux", "Alpaquita", "Alpine", "Android", "Azure Linux", "BellSoft Hardened Containers", "Bioconductor",
    "Bitnami", "Chainguard", "CleanStart", "ConanCenter", "CRAN", "crates.io", "Debian", "Docker Hardened Images",
    "Echo", "FreeBSD", "GHC", "GitHub Actions", "Go", "Hackage", "Hex", "Julia", "Kubernetes", "Linux", "Mageia",
    "Maven", "MinimOS", "npm", "NuGet", "opam", "openEuler", "openSUSE", "OSS-Fuzz", "Packagist", "Photon OS", "Pub",
    "PyPI", "Red Hat", "Rocky Linux", "Root", "RubyGems", "SUSE", "SwiftURL", "TuxCare", "Ubuntu", "VSCode", "Wolfi",
)  # fmt: skip
_COVERED = frozenset(_ECOSYSTEMS.values()) - {"generic"}
# Scanners take the namespace from /etc/os-release.
_DISTRIBUTIONS = {
    "rhel": "redhat", "alma": "almalinux", "rocky": "rocky-linux", "rockylinux": "rocky-linux", "sles": "suse",
    "opensuse-leap": "opensuse", "opensuse.leap": "opensuse", "opensuse-tumbleweed": "opensuse",
    "azurelinux": "azure-linux", "mariner": "azure-linux", "cbl-mariner": "azure-linux",
}  # fmt: skip
# A word of a registry's host name, to its purl type.
_REGISTRIES = {
    "pypi": "pypi", "npmjs": "npm", "maven": "maven", "mvnrepository": "maven", "go": "golang", "golang": "golang",
    "crates": "cargo", "rubygems": "gem", "nuget": "nuget", "packagist": "composer", "hex": "hex", "pub": "pub",
    "hackage": "hackage", "cran": "cran",
}  # fmt: skip

DISTRIBUTION_TYPES = frozenset({"deb", "apk", "rpm"})
_LOWER_CASE = {"pypi", "deb", "apk", "composer", "github", "bitbucket", "hex", "pub", "bitnami"}
# These keep their case in a purl, yet match without it.
_ANY_CASE = {"golang", "nuget", "cargo", "swift"}
_PEP_503 = re.compile(r"[-_.]+")
_HOST = re.compile(r"(?:https?://)?([^/]*)")


class Package(Struct, frozen=True, gc=False):
    # Canonical, without version or qualifiers. None where the ecosystem has no purl type.
    purl: str | None
    # `<type>:<name>`, equal for all spellings of one package.
    key: str
    release: str


class Query(Struct, frozen=True, gc=False):
    package: Package
    # With an `epoch` qualifier folded in.
    version: str | None
    # The keys to look up: the package's own, then its source package's.
    keys: tuple[str, ...]
    # The source package's version, where the `upstream` qualifier gives one.
    source_version: str | None = None


def key_type(key: str) -> str:
    return key.partition(":")[0]


def ecosystem_of(key: str) -> str:
    """The purl type; for a distribution's package, with the distribution."""
    kind, _, name = key.partition(":")
    return f"{kind}/{name.partition('/')[0]}" if kind in DISTRIBUTION_TYPES else kind


def has_advisory_database(ecosystem: str) -> bool:
    """Whether any source sets out to cover this kind of package. Only then does it mean anything to find no record."""
    return ecosystem in _COVERED


def ecosystem_family(ecosystem: str) -> str:
    """OSV's name for it, in lower case and without a release."""
    family = ecosystem.partition(":")[0].strip().lower()
    return _OTHER_NAMES.get(family, family)


@lru_cache(maxsize=1 << 15)
def identify(ecosystem: str | None, name: str | None, purl: str | None) -> Package | None:
    """A known ecosystem and a name come before the purl, which tools derive from them and often lower."""
    family, suffix = ecosystem_family(ecosystem or ""), (ecosystem or "").partition(":")[2]
    name = (name or "").strip()
    if len(name) + len(suffix) > MAX_PURL_LENGTH:
        return None
    if family in _ECOSYSTEMS and (path := tidy_path(name.removeprefix("https://"))):
        kind, _, distribution = _ECOSYSTEMS[family].partition("/")
        if distribution:
            return _package(kind, f"{distribution}/{path}", ecosystem_release(distribution, suffix))
        return _package(kind, path)
    if parts := _parts(purl):
        return _purl_package(parts)
    if family and name and family not in _ECOSYSTEMS:
        name = name.lower() if family == "github actions" else name
        return Package(None, f"{family.replace(' ', '-')}:{name}", suffix.lower())
    return None


def identify_collection(collection_url: str, name: str) -> Package | None:
    """The package that a CVE 5 record names in a language's registry."""
    host = _HOST.findall(collection_url.strip().lower())[0].split(".")
    kind = next((_REGISTRIES[word] for word in host[:-1] if word in _REGISTRIES), None)
    # As a first label, these three are common in hosts that are no registry.
    if kind in ("golang", "pub", "hex") and host[-2] not in _REGISTRIES:
        return None
    path = tidy_path(name)
    if kind is None or not path or " " in path or len(path) > MAX_PURL_LENGTH:
        return None
    if kind in ("maven", "composer") and "/" not in path.replace(":", "/"):
        return None
    return _package(kind, _go_module(path) if kind == "golang" else path)


def purl_version(purl: str) -> str | None:
    parts = _parts(purl)
    return _with_epoch(parts.version, parts) if parts else None


def parse_query(purl: str) -> Query:
    try:
        # An argument that is not valid text cannot be looked up.
        purl.encode()
        parts = split_purl(purl)
        _require_namespace(parts)
    except ValueError as cause:
        raise UsageError(f"{purl[:200]!r} is not a purl such as pkg:pypi/django@4.2.1: {cause}") from None
    package = _purl_package(parts)
    version = _with_epoch(parts.version, parts)
    if not package.release and version and not package.key.startswith("deb:ubuntu/"):
        package = Package(package.purl, package.key, tagged_release(parts.type, version))
    if parts.type not in DISTRIBUTION_TYPES or "upstream" not in parts.qualifiers:
        return Query(package, version, (package.key,))
    source, source_version = _source_package(parts)
    key = _package(parts.type, f"{parts.path.partition('/')[0]}/{source}").key
    return Query(package, version, tuple(dict.fromkeys([package.key, key])), source_version)


def query_fault(purl: str) -> str | None:
    """Why nobody could ask about this purl, if so."""
    try:
        _require_namespace(split_purl(purl))
    except ValueError as cause:
        return str(cause)
    return None


def _parts(purl: str | None) -> Purl | None:
    try:
        return split_purl(purl) if purl else None
    except ValueError:
        return None


def _require_namespace(parts: Purl) -> None:
    """Without it nothing could match, and that would read as "not affected"."""
    needed = {"maven": "group", "composer": "vendor"} | dict.fromkeys(DISTRIBUTION_TYPES, "distribution")
    if parts.type in needed and "/" not in parts.path.replace(":", "/"):
        raise ValueError(f"it needs the {needed[parts.type]} before the name")


def _package(kind: str, path: str, release: str = "") -> Package:
    if kind in _LOWER_CASE:
        path = path.lower()
    if kind == "pypi":
        path = _PEP_503.sub("-", path)
    elif kind == "maven":
        path = tidy_path(path.replace(":", "/")) or path
    elif kind == "swift":
        path = path.removesuffix(".git").rstrip("/") or path
    elif kind in DISTRIBUTION_TYPES and "/" in path:
        namespace, _, name = path.partition("/")
        path = f"{_distribution(namespace)}/{name}"
    name = path.lower() if kind in _ANY_CASE else path
    return Package(join_purl(kind, path), f"{kind}:{name.replace('_', '-') if kind == 'cargo' else name}", release)


def _distribution(namespace: str) -> str:
    return _DISTRIBUTIONS.get(namespace.lower(), namespace.lower())


def _purl_package(parts: Purl) -> Package:
    distro = parts.qualifiers.get("distro", "") if parts.type in DISTRIBUTION_TYPES else ""
    return _package(parts.type, parts.path, base_release(_distribution(parts.path.partition("/")[0]), distro))


def _with_epoch(version: str | None, parts: Purl) -> str | None:
    epoch = parts.qualifiers.get("epoch")
    if version and epoch and parts.type in ("rpm", "deb") and ":" not in version:
        return f"{epoch}:{version}"
    return version


def _source_package(parts: Purl) -> tuple[str, str | None]:
    """`upstream` is `name`, `name@version`, or the file name of a source RPM."""
    upstream = parts.qualifiers["upstream"]
    if upstream.endswith(".src.rpm"):
        name, *version = upstream.removesuffix(".src.rpm").rsplit("-", 2)
        return name, _with_epoch("-".join(version), parts) or None
    name, _, source_version = upstream.partition("@")
    return name, source_version or None


def _go_module(import_path: str) -> str:
    """Go's CVE records name import paths. Only for Go's own code does the path tell the module."""
    steps = import_path.split("/")
    if "." not in steps[0]:
        return "toolchain" if steps[0] in ("cmd", "toolchain") else "stdlib"
    return "/".join(steps[:3]) if steps[:2] == ["golang.org", "x"] else import_path
