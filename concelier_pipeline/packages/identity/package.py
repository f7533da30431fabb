"""Works out which package a record or a query means, however the package is spelled."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.distros.rebuilds import REBUILDERS, rebuild_key
from concelier_pipeline.packages.distros.releases import base_release, ecosystem_release
from concelier_pipeline.packages.identity.purls import MAX_PURL_LENGTH, Purl, join_purl, split_purl, tidy_path

# Maps an OSV ecosystem, in lower case, to its purl type and namespace.
_ECOSYSTEMS = {
    "pypi": "pypi", "npm": "npm", "maven": "maven", "go": "golang", "crates.io": "cargo", "rubygems": "gem",
    "nuget": "nuget", "packagist": "composer", "hex": "hex", "pub": "pub", "hackage": "hackage", "cran": "cran",
    "swifturl": "swift", "conancenter": "conan", "julia": "julia", "opam": "opam", "bitnami": "bitnami",
    "oss-fuzz": "generic", "github actions": "githubactions",
    "debian": "deb/debian", "ubuntu": "deb/ubuntu", "echo": "deb/echo",
    "alpine": "apk/alpine", "wolfi": "apk/wolfi", "chainguard": "apk/chainguard", "minimos": "apk/minimos",
    "alpaquita": "apk/alpaquita", "bellsoft hardened containers": "apk/bellsoft-hardened-containers",
    "cleanstart": "apk/cleanstart",
    "red hat": "rpm/redhat", "almalinux": "rpm/almalinux", "rocky linux": "rpm/rocky-linux", "suse": "rpm/suse",
    "opensuse": "rpm/opensuse", "mageia": "rpm/mageia", "openeuler": "rpm/openeuler", "azure linux": "rpm/azure-linux",
}  # fmt: skip
# Maps the names that GitHub, purls and people use for an ecosystem to OSV's name.
_OTHER_NAMES = {
    "pip": "pypi", "python": "pypi", "golang": "go", "cargo": "crates.io", "rust": "crates.io", "crates": "crates.io",
    "gem": "rubygems", "ruby": "rubygems", "composer": "packagist", "erlang": "hex", "swift": "swifturl",
    "conan": "conancenter", "actions": "github actions", "redhat": "red hat", "rhel": "red hat",
    "clnstrt": "cleanstart",
}  # fmt: skip
OSV_ECOSYSTEMS = (
    "AlmaLinux", "Alpaquita", "Alpine", "Android", "Azure Linux", "BellSoft Hardened Containers", "Bioconductor",
    "Bitnami", "Chainguard", "CleanStart", "ConanCenter", "CRAN", "crates.io", "Debian", "Docker Hardened Images",
    "Echo", "FreeBSD", "GHC", "GitHub Actions", "Go", "Hackage", "Hex", "Julia", "Kubernetes", "Linux", "Mageia",
    "Maven", "MinimOS", "npm", "NuGet", "opam", "openEuler", "openSUSE", "OSS-Fuzz", "Packagist", "Photon OS", "Pub",
    "PyPI", "Red Hat", "Rocky Linux", "Root", "RubyGems", "SUSE", "SwiftURL", "TuxCare", "Ubuntu", "VSCode", "Wolfi",
)  # fmt: skip
# Maps other names of a distribution to our name for it. Scanners take a purl's namespace from /etc/os-release.
_DISTRIBUTIONS = {
    "rhel": "redhat", "alma": "almalinux", "rocky": "rocky-linux", "rockylinux": "rocky-linux", "sles": "suse",
    "opensuse-leap": "opensuse", "opensuse.leap": "opensuse", "opensuse-tumbleweed": "opensuse",
    "azurelinux": "azure-linux", "mariner": "azure-linux", "cbl-mariner": "azure-linux",
    "redhatlinux": "redhat", "sled": "suse", "slem": "suse", "sles_sap": "suse", "suse linux enterprise server": "suse",
    "hummingbird": "redhat", "clnstrt": "cleanstart",
}  # fmt: skip
# Maps a word in a registry's host name to the registry's purl type.
_REGISTRIES = {
    "pypi": "pypi", "npmjs": "npm", "maven": "maven", "mvnrepository": "maven", "go": "golang", "golang": "golang",
    "crates": "cargo", "rubygems": "gem", "nuget": "nuget", "packagist": "composer", "hex": "hex", "pub": "pub",
    "hackage": "hackage", "cran": "cran",
}  # fmt: skip

DISTRIBUTION_TYPES = frozenset({"deb", "apk", "rpm"})
_LOWER_CASE = {"pypi", "deb", "apk", "composer", "github", "bitbucket", "hex", "pub", "bitnami", "githubactions"}
# Names of these types keep their letter case in a purl, but are matched without regard to case.
_ANY_CASE = {"golang", "nuget", "cargo", "swift"}
_PEP_503 = re.compile(r"[-_.]+")
_HOST = re.compile(r"(?:https?://)?([^/]*)")


class Package(Struct, frozen=True, gc=False):
    # The canonical purl, without version or qualifiers. None if the ecosystem has no purl type.
    purl: str | None
    # `<type>:<name>`, equal for all spellings of one package.
    key: str
    release: str


def key_type(key: str) -> str:
    return key.partition(":")[0]


def ecosystem_of(key: str) -> str:
    """Returns a key's ecosystem: the purl type, as in `npm`, or the type and the distribution, as in `deb/debian`."""
    kind, _, name = key.partition(":")
    return f"{kind}/{name.partition('/')[0]}" if kind in DISTRIBUTION_TYPES else kind


def variant_keys(entry: Affected) -> Iterator[str]:
    """Yields the extra keys under which an entry is indexed, so that purls that spell the package otherwise find it."""
    key = entry.key or ""
    if key != key.lower():
        yield lower_case_key(key)
    if key.startswith("maven:"):
        yield artifact_key(key)
    yield from (binary_key(key, name) for name, _ in entry.binaries)


def search_keys(entries: Iterable[Affected]) -> set[str]:
    """Returns every key under which any of these entries is indexed."""
    return {key for entry in entries if entry.key for key in (entry.key, *variant_keys(entry))}


def lower_case_key(key: str) -> str:
    return f"{key.lower()} in any case"


def artifact_key(maven_key: str) -> str:
    return f"maven:{maven_key.rpartition('/')[2].lower()} in any group"


def binary_key(source_key: str, name: str) -> str:
    return f"{source_key.partition('/')[0]}/{name} as a binary"


def ecosystem_named(name: str) -> tuple[str, str]:
    """Returns the ecosystem and release that a person means by `npm`, `PyPI`, `Debian:12` or `deb/debian:12`."""
    family = ecosystem_family(name)
    if rebuilt := rebuilt_ecosystem(name):
        return family, ecosystem_named(rebuilt)[0]
    kind, _, namespace = _ECOSYSTEMS.get(family, family).partition("/")
    distribution = distribution_named(namespace)
    return f"{kind}/{distribution}".rstrip("/"), base_release(distribution, name.partition(":")[2])


def rebuilt_ecosystem(ecosystem: str) -> str:
    """Returns the ecosystem that a vendor rebuilds, or an empty string if this is no rebuilder's ecosystem.

    For example, `Echo:PyPI` gives `PyPI`, and `Root:Debian:12` gives `Debian:12`.
    """
    suffix = ecosystem.partition(":")[2]
    return suffix if ecosystem_family(ecosystem) in REBUILDERS and ecosystem_family(suffix) in _ECOSYSTEMS else ""


def ecosystem_family(ecosystem: str) -> str:
    """Returns OSV's name for the ecosystem, in lower case and without a release."""
    family = unicodedata.normalize("NFKC", ecosystem.partition(":")[0]).strip().removesuffix(".").lower()
    return _OTHER_NAMES.get(family, family)


@lru_cache(maxsize=1 << 15)
def identify(ecosystem: str | None, name: str | None, purl: str | None) -> Package | None:
    """Returns the package that a record names, or None if the package cannot be identified.

    A known ecosystem and a name take priority over the purl, because tools derive the purl from those two and often
    put it in lower case.
    """
    family, suffix = ecosystem_family(ecosystem or ""), (ecosystem or "").partition(":")[2]
    name = (name or "").strip()
    if len(name) + len(suffix) > MAX_PURL_LENGTH:
        return None
    if rebuilt_ecosystem(ecosystem or "") and (plain := identify(suffix, name, None)):
        return Package(None, rebuild_key(family, plain.key), ecosystem_named(suffix)[1])
    # Any other vendor's builds of another ecosystem's packages are kept apart from the plain ones too.
    if ecosystem_family(suffix) in _ECOSYSTEMS and family != "packagist" and name:
        return Package(None, f"{family.replace(' ', '-')}:{suffix.lower()}/{name}", "")
    if family in _ECOSYSTEMS and (path := tidy_path(name.removeprefix("https://"))):
        kind, _, distribution = _ECOSYSTEMS[family].partition("/")
        if distribution:
            return package_of(kind, f"{distribution}/{path}", ecosystem_release(distribution, suffix))
        return package_of(kind, path)
    if parts := _parts(purl):
        return purl_package(parts)
    if family and name and family not in _ECOSYSTEMS:
        return Package(None, f"{family.replace(' ', '-')}:{name}", suffix.lower())
    return None


def identify_collection(collection_url: str, name: str) -> Package | None:
    """Returns the package that a CVE 5 record names in a language's registry."""
    host = _HOST.findall(collection_url.strip().lower())[0].split(".")
    kind = next((_REGISTRIES[word] for word in host[:-1] if word in _REGISTRIES), None)
    # The words for these three types often start host names that are no registry, so they count only as the domain.
    if kind in ("golang", "pub", "hex") and host[-2] not in _REGISTRIES:
        return None
    path = tidy_path(name)
    if kind is None or not path or " " in path or len(path) > MAX_PURL_LENGTH:
        return None
    if kind in ("maven", "composer") and "/" not in path.replace(":", "/"):
        return None
    return package_of(kind, go_module_of(path) if kind == "golang" else path)


@lru_cache(maxsize=1 << 12)
def normalised_name(purl_or_name: str) -> str:
    """Returns the one name that all spellings of a package share. Text that is no purl is returned as it is.

    For example, `pkg:pypi/Zope.Interface` gives `zope-interface`, and `pkg:deb/debian/curl` gives `curl`.
    """
    if not (parts := _parts(purl_or_name)):
        return purl_or_name
    kind, _, name = purl_package(parts).key.partition(":")
    if kind in DISTRIBUTION_TYPES:
        return name.partition("/")[2] or name
    return name.replace("/", ":") if kind == "maven" else name


def purl_version(purl: str) -> str | None:
    parts = _parts(purl)
    return with_epoch(parts.version, parts) if parts else None


def query_fault(purl: str) -> str | None:
    """Returns the reason why the purl cannot be used in a query, or None if it can be used."""
    try:
        require_namespace(split_purl(purl))
    except ValueError as cause:
        return str(cause)
    return None


def _parts(purl: str | None) -> Purl | None:
    try:
        return split_purl(purl) if purl else None
    except ValueError:
        return None


def require_namespace(parts: Purl) -> None:
    """Raises ValueError if the purl lacks a namespace that its type needs.

    Without the namespace nothing could match, and that result would read as "not affected".
    """
    needed = {"maven": "group", "composer": "vendor"} | dict.fromkeys(DISTRIBUTION_TYPES, "distribution")
    if parts.type in needed and "/" not in parts.path.replace(":", "/"):
        raise ValueError(f"it needs the {needed[parts.type]} before the name")


def package_of(kind: str, path: str, release: str = "") -> Package:
    if kind in _LOWER_CASE:
        path = path.lower()
    if kind == "pypi":
        path = _PEP_503.sub("-", path)
    elif kind == "maven":
        path = tidy_path(path.replace(":", "/")) or path
    elif kind == "swift":
        # Syft used to repeat the name after the repository's address.
        path = path.partition(".git/")[0].removesuffix(".git").rstrip("/") or path
        path = "/".join(path.split("/")[:3]) if path.lower().startswith("github.com/") else path
    elif kind in DISTRIBUTION_TYPES and "/" in path:
        namespace, _, name = path.partition("/")
        path = f"{distribution_named(namespace)}/{name}"
    name = path.lower() if kind in _ANY_CASE else path
    return Package(join_purl(kind, path), f"{kind}:{name.replace('_', '-') if kind == 'cargo' else name}", release)


def distribution_named(namespace: str) -> str:
    return _DISTRIBUTIONS.get(namespace.lower(), namespace.lower())


def purl_package(parts: Purl) -> Package:
    distro = parts.qualifiers.get("distro", "") if parts.type in DISTRIBUTION_TYPES else ""
    return package_of(parts.type, parts.path, base_release(distribution_named(parts.path.partition("/")[0]), distro))


def with_epoch(version: str | None, parts: Purl) -> str | None:
    epoch = parts.qualifiers.get("epoch")
    if version and epoch and parts.type in ("rpm", "deb") and ":" not in version:
        return f"{epoch}:{version}"
    return version


def go_module_of(import_path: str) -> str:
    """Returns the module of a Go import path, which is what Go's CVE records name.

    The module can be derived only for Go's own code. Any other path is returned unchanged.
    """
    steps = import_path.split("/")
    if "." not in steps[0]:
        return "toolchain" if steps[0] in ("cmd", "toolchain") else "stdlib"
    return "/".join(steps[:3]) if steps[:2] == ["golang.org", "x"] else import_path
