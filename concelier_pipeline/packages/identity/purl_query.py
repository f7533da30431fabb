"""Turns a purl into a query: which packages to look up, at which version, and for which release and build."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.distros.rebuilds import rebuild_key, rebuild_of, without_root_prefix
from concelier_pipeline.packages.distros.releases import tagged_release, without_azure_tag
from concelier_pipeline.packages.identity.package import (
    DISTRIBUTION_TYPES,
    Package,
    artifact_key,
    binary_key,
    go_module_of,
    lower_case_key,
    package_of,
    purl_package,
    require_namespace,
    with_epoch,
)
from concelier_pipeline.packages.identity.purls import Purl, split_purl
from concelier_pipeline.packages.identity.spellings import (
    GO_MODULE,
    SOURCE_NAMED,
    SOURCES_LISTED,
    WITHOUT_EPOCH,
    Hints,
    respelled,
)

_CASE_COUNTS = {"npm", "maven", "gem", "rpm", "cran", "hackage"}
# The valid names of each purl type. An invalid name, such as `django==3.2`, is refused: it would match nothing, and
# that result would read as "not affected".
_PLAIN_NAME = r"[^/@=<>,:]+"
_NAMES = {
    **dict.fromkeys(("pypi", "cargo", "gem", "nuget"), _PLAIN_NAME),
    "npm": r"(@[^@/%\s]+/)?[^@/%\s=]+",
    "maven": r"[^:/@=]+[:/][^:/@=]+",
    "golang": r"[^@=,\s]+",
}
GUESSED_GROUP = "the advisory gives this artifact another group, and SBOM tools guess the group"
_GO_MAJOR = re.compile(r"v?(\d+)\.")
_MINOR_RELEASE = re.compile(r"\d+\.(\d+)")
# The most segments of a subpath or group that are looked up. Real ones have only a few.
_MOST_STEPS = 8
# The records of these distributions leave the epoch out, or give every package the epoch 0.
_WITHOUT_EPOCHS = frozenset({"azure-linux", "mageia", "openeuler", "opensuse", "suse"})
# OSV has separate ecosystems for some packages that tools list under another ecosystem's purl type.
_ALSO_FILED_UNDER = {"cran": "bioconductor", "hackage": "ghc"}
_KUBERNETES_LIBRARY = re.compile(r"v?0\.(\d\d\..*)")


class Component(Struct, frozen=True, gc=False):
    """Holds a purl as it was written, and what its SBOM says about the component outside the purl."""

    purl: str
    hints: Hints = ()
    # The deb, rpm or apk packages that installed the component's files.
    owners: tuple["Component", ...] = ()


class Lookup(Struct, frozen=True, gc=False):
    key: str
    version: str | None
    role: Literal["own", "source", "guess", "rebuild"] = "own"
    # For a guess: why the records under this key may be about another package.
    doubt: str = ""
    # False if the version comes from a place that never shows the epoch, such as a source RPM's name.
    epoch_known: bool = True


class PackageQuery(Struct, frozen=True, gc=False):
    package: Package
    # The purl's version, including the epoch from any `epoch` qualifier.
    version: str | None
    # The keys to look up, in order. For each record, the first look-up for which the record has a verdict decides.
    lookups: tuple[Lookup, ...]
    # True if the purl names its source package, or comes from a tool that would have named it if the name differed.
    source_named: bool = False
    # The minor release: for example, "4" for Red Hat Enterprise Linux 9.4.
    minor_release: str = ""
    # The module stream, such as `nodejs:20`.
    stream: str = ""
    # True if the purl comes from a tool that lists source packages as components of their own.
    sources_listed: bool = False
    # The vendor who rebuilt the package, such as `echo`. Empty if the package is no rebuild.
    rebuilder: str = ""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(lookup.key for lookup in self.lookups)

    @property
    def source(self) -> Lookup:
        """Returns the source package and its version. A package that names no source is its own source."""
        sources = (lookup for lookup in self.lookups if lookup.role == "source")
        return next(sources, Lookup(self.package.key, self.version))

    def upgraded(self, old: str, new: str) -> "PackageQuery":
        """Returns the query with the version `new` in place of `old`.

        A look-up at any other version is left out, because its version after the upgrade is not known.
        """
        lookups = tuple(
            replace(lookup, version=new if lookup.epoch_known else without_epoch(new))
            for lookup in self.lookups
            if without_epoch(lookup.version or "") == without_epoch(old)
        )
        return replace(self, version=new, lookups=lookups)


def without_epoch(version: str) -> str:
    epoch, colon, rest = version.partition(":")
    return rest if colon and epoch.isdigit() else version


# The result is cached because the SBOM reader checks each purl, and the match then parses the same purls again.
@lru_cache(maxsize=1 << 12)
def parse_query(purl: str, hints: Hints = ()) -> PackageQuery:
    try:
        # An argument that is not valid text cannot be looked up.
        purl.encode()
        parts = respelled(split_purl(purl), hints)
        require_namespace(parts)
        if not re.fullmatch(_NAMES.get(parts.type, ".+"), parts.path, re.DOTALL):
            raise ValueError(f"no {parts.type} package can have the name {shortened(parts.path)!r}")
    except ValueError as cause:
        raise UsageError(f"{shortened(purl, 200)!r} is not a purl such as pkg:pypi/django@4.2.1: {cause}") from None
    return _with_rebuilds(_plain_query(parts))


def _with_rebuilds(query: PackageQuery) -> PackageQuery:
    """For a vendor's rebuild, adds look-ups for the package that was rebuilt, and for the vendor's own records."""
    rebuild = rebuild_of(query.version or "")
    if not rebuild and without_root_prefix(query.package.key) == query.package.key:
        return query
    vendor = rebuild.vendor if rebuild else "root"
    certain = [lookup for lookup in query.lookups if lookup.role != "guess"]
    upstream = [replace(lookup, key=without_root_prefix(lookup.key)) for lookup in query.lookups]
    rebuilt = [replace(lookup, key=rebuild_key(vendor, lookup.key), role="rebuild") for lookup in certain]
    by_key: dict[str, Lookup] = {}
    for lookup in (*query.lookups, *upstream, *rebuilt):
        by_key.setdefault(lookup.key, lookup)
    return replace(query, lookups=tuple(by_key.values()), rebuilder=vendor)


def _plain_query(parts: Purl) -> PackageQuery:
    if parts.type in DISTRIBUTION_TYPES:
        return _distribution_query(parts)
    if parts.type == "golang":
        return _go_query(parts)
    package, version = purl_package(parts), parts.version
    lookups = [Lookup(package.key, version), *_other_spellings(package.key, version)]
    if other_type := _ALSO_FILED_UNDER.get(parts.type):
        lookups.append(Lookup(f"{other_type}:{parts.path}", version))
    if parts.type in ("github", "githubactions"):
        # An action may be in a folder of its repository, and advisories name either the folder or the repository.
        paths = "/".join(filter(None, (parts.path, parts.subpath))), "/".join(parts.path.split("/")[:2])
        lookups += [Lookup(package_of("githubactions", path).key, version) for path in paths]
    return PackageQuery(package, version, tuple(dict.fromkeys(lookups)))


def _other_spellings(key: str, version: str | None) -> Iterator[Lookup]:
    kind, _, path = key.partition(":")
    if kind in _CASE_COUNTS and key == key.lower():
        doubt = "the advisory spells the name in another letter case, and some SBOM tools lower names"
        yield Lookup(lower_case_key(key), version, "guess", doubt)
    if kind == "maven":
        group, _, artifact = path.rpartition("/")
        if group in ("_", "unknown") or group.endswith((artifact, artifact.replace("-", "."))):
            yield Lookup(artifact_key(key), version, "guess", GUESSED_GROUP)
        # Syft takes a class or module name from the jar's manifest, and that starts with the real group.
        steps = group.split(".")[:_MOST_STEPS]
        for length in range(2, len(steps)):
            yield Lookup(f"maven:{'.'.join(steps[:length])}/{artifact}", version, "guess", GUESSED_GROUP)


def _distribution_query(parts: Purl) -> PackageQuery:
    package, version, qualifiers = purl_package(parts), with_epoch(parts.version, parts), parts.qualifiers
    distribution = package.key.partition(":")[2].partition("/")[0]
    if not package.release and version and distribution != "ubuntu":
        package = replace(package, release=tagged_release(parts.type, version))
    name, _, source_version = qualifiers.get("upstream", "").partition("@")
    if distribution == "azure-linux":
        version, source_version = version and without_azure_tag(version), without_azure_tag(source_version)
    if version and distribution in _WITHOUT_EPOCHS:
        version = without_epoch(version)
    epoch_known = WITHOUT_EPOCH not in qualifiers and distribution not in _WITHOUT_EPOCHS
    lookups = [Lookup(package.key, version, epoch_known=epoch_known)]
    if parts.type == "deb" and name.startswith("linux-signed"):
        # A `linux-signed` package only adds a signature to a kernel, and has no records of its own.
        name, source_version = name.replace("-signed", "") if distribution == "ubuntu" else "linux", ""
    key = package_of(parts.type, f"{distribution}/{name}").key if name else package.key
    if parts.type != "rpm":
        # These distributions file flaws under the source package, whose version may differ from the binary's.
        lookups.insert(0, Lookup(key, source_version or version, "source", epoch_known=epoch_known))
        lookups = lookups[:1] if key == package.key else lookups
    elif key != package.key:
        # A subpackage may have its own epoch and version, so it is looked up before its source package.
        lookups.append(Lookup(key, without_epoch(source_version or version or "") or None, "source", epoch_known=False))
    if distribution in ("ubuntu", "suse", "opensuse") and not name:
        lookups.append(Lookup(binary_key(key, package.key.rpartition("/")[2]), version, epoch_known=epoch_known))
    lookups += _other_spellings(package.key, version)
    minor = _MINOR_RELEASE.search(qualifiers.get("distro", ""))
    stream = ":".join(qualifiers.get("rpmmod", "").split(":")[:2])
    return PackageQuery(
        package,
        version,
        tuple(lookups),
        source_named=bool(name) or SOURCE_NAMED in qualifiers,
        minor_release=minor[1] if minor else "",
        stream=stream if ":" in stream else "",
        sources_listed=SOURCES_LISTED in qualifiers,
    )


def _go_query(parts: Purl) -> PackageQuery:
    """Builds the query for a Go module.

    A subpath normally names a package inside the module. But for a long time, Syft wrote everything after the third
    segment of a module's path as the subpath, so both readings are looked up.
    """
    version, steps = parts.version, parts.subpath.split("/") if parts.subpath else []
    major = found[1] if version and "+incompatible" not in version and (found := _GO_MAJOR.match(version)) else "0"
    suffix = f"v{major}" if int(major[:9]) > 1 else None
    # From version 2 on, a module's path ends in its major version.
    certain = steps[: steps.index(suffix) + 1] if suffix in steps else steps
    package = package_of("golang", "/".join([parts.path, *certain]))
    lookups = [Lookup(package.key, version)]
    if GO_MODULE not in parts.qualifiers:
        doubt = "the purl's subpath may be a package of this module, or a module of its own"
        for length in reversed(range(min(len(certain), _MOST_STEPS))):
            lookups.append(
                Lookup(package_of("golang", "/".join([parts.path, *steps[:length]])).key, version, "guess", doubt)
            )
        if parts.path.startswith("golang.org/x/") and (module := go_module_of(parts.path)) != parts.path:
            doubt = "the purl's path may be a package of this module, or a module of its own"
            lookups.append(Lookup(package_of("golang", module).key, version, "guess", doubt))
    if suffix and not package.key.endswith((f"/{suffix}", f".{suffix}")):
        lookups.append(
            Lookup(f"{package.key}/{suffix}", version, "guess", f"the purl's path lacks the /{suffix} of this module")
        )
    if package.key.startswith("golang:k8s.io/"):
        lookups.append(_kubernetes_lookup(package.key.removeprefix("golang:"), version))
    return PackageQuery(package, version, tuple(lookups))


def _kubernetes_lookup(module: str, version: str | None) -> Lookup:
    """Kubernetes' own records give the versions of its releases. Release 1.28.3 tags its libraries as v0.28.3."""
    if module != "k8s.io/ingress-nginx" and (library := _KUBERNETES_LIBRARY.fullmatch(version or "")):
        doubt = f"the record gives Kubernetes releases, and this module is probably of release 1.{library[1]}"
        return Lookup(f"kubernetes:{module}", f"1.{library[1]}", "guess", doubt)
    return Lookup(f"kubernetes:{module}", version)
