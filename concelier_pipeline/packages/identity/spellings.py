"""Normalises the purls that each SBOM generator writes in its own way. docs/reference/sboms.md has the table."""

import re

from msgspec.structs import replace

from concelier_pipeline.packages.databases import DATABASES
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, distribution_named
from concelier_pipeline.packages.identity.purls import Purl

# Hints are what an SBOM says about a component outside its purl, written as purl qualifiers. The purl's own qualifiers
# take priority over hints.
Hints = tuple[tuple[str, str], ...]

# These hints have no equivalent qualifier. Their names start with `=`, so no purl can contain them.
NAME = "=name"
OPERATING_SYSTEM = "=operating system"
SOURCE_NAMED = "=source named"
SOURCES_LISTED = "=sources listed"
WITHOUT_EPOCH = "=without epoch"
GO_MODULE = "=go module"
# The names of the listed binary packages that were built from this source package, with spaces between them.
BINARIES = "=binaries"
ACTION = "=action"

_TYPE_OF_DISTRIBUTION = {name.partition("/")[2]: name.partition("/")[0] for name in DATABASES if "/" in name}
_DISTRO = re.compile(r"([a-z][a-z._ -]*?)(?:-\d.*|-stream)?")
_GEM_PLATFORM = re.compile(
    r"-(java|jruby|dalvik|dotnet|universal|x86|x64|i[3-6]86|aarch64|arm|ppc|powerpc|s390|sparc|riscv|mswin|mingw).*"
)
# Matches the suffix in `go1.21.3 X:boringcrypto` and, since Go 1.26, in `go1.26.0-X:nodwarf5`.
_GO_EXPERIMENTS = re.compile(r"( |-X:).*")


def respelled(parts: Purl, hints: Hints) -> Purl:
    """Returns the purl in our standard spelling.

    The source package is then in the `upstream` qualifier, the release in `distro`, and the module stream in `rpmmod`.
    """
    qualifiers = dict(hints) | parts.qualifiers
    kind, path, version = parts.type, parts.path, parts.version
    # Some tools put the purl in lower case, and keep the original case in the component's name.
    if (name := qualifiers.get(NAME, "")) and path.endswith(name.lower()):
        path = path[: -len(name.lower())] + name
    # Old releases of Syft, Trivy and Docker's tool write `pkg:alpine/musl`.
    if distribution_named(kind) in _TYPE_OF_DISTRIBUTION:
        kind, path = _TYPE_OF_DISTRIBUTION[distribution_named(kind)], f"{kind}/{path.rpartition('/')[2]}"
    if kind in DISTRIBUTION_TYPES:
        return _of_distribution(Purl(kind, path, version, qualifiers))
    if kind == "golang" and path in ("go", "std", "stdlib"):
        path, version = "stdlib", version and _GO_EXPERIMENTS.sub("", version)
    elif kind == "gem" and version:
        version = _GEM_PLATFORM.sub("", version)
    elif kind == "pypi":
        path = path.partition("[")[0] or path
    elif kind == "npm":
        path = f"@{path}" if "/" in path and path[0].isalnum() else path
        # pnpm adds the peer dependencies: `1.2.3(react@18.2.0)`, and earlier `1.2.3_react@18.2.0`.
        version = version and re.split(r"\(|_(?=.*@)", version)[0]
    elif kind == "github" and ACTION in qualifiers:
        kind = "githubactions"
    return replace(parts, type=kind, path=path, version=version or None, qualifiers=qualifiers)


def _of_distribution(parts: Purl) -> Purl:
    given = parts.qualifiers
    docker = "-".join(filter(None, (given.get("os_name"), given.get("os_version") or given.get("os_distro"))))
    distro = given.get("distro") or docker or given.get("distro_name", "")
    namespace, _, name = parts.path.rpartition("/")
    system = given.get(OPERATING_SYSTEM, "")
    stated = (_distribution_in(text) for text in (given.get("distro_name", ""), distro, system))
    # Tools fill the namespace with a default, such as `alpine` for every apk, or leave it out.
    of_type = [distribution for distribution in stated if _TYPE_OF_DISTRIBUTION.get(distribution) == parts.type]
    if namespace.lower() in ("", "linux", "unknown"):
        namespace = of_type[0] if of_type else _distribution_in(distro or system) or namespace
    elif of_type and distro:
        namespace = of_type[0]
    # The SBOM's operating system gives the release only for that distribution's own packages.
    if not distro and _distribution_in(system) == distribution_named(namespace):
        distro = system
    qualifiers = given | {"distro": distro, "upstream": _source(given)}
    qualifiers["rpmmod"] = given.get("rpmmod") or given.get("modularitylabel", "")
    # cdxgen and Docker list source packages as components of their own. cdxgen long dropped the epoch.
    if "distro_name" in given or "os_name" in given:
        qualifiers[SOURCES_LISTED] = "yes"
    if "distro_name" in given and "os_name" not in given:
        qualifiers[WITHOUT_EPOCH] = "yes"
    if given.get("arch") in ("src", "source"):
        qualifiers[SOURCE_NAMED] = "yes"
    # A space in the version is a `+` that some tool decoded as if it were in a web form.
    version = parts.version and parts.version.replace(" ", "+")
    return Purl(parts.type, f"{namespace}/{name}".lstrip("/"), version, qualifiers)


def _distribution_in(distro: str) -> str:
    """Returns the distribution that a `distro` value names: for example, `debian` for `debian-12.5`."""
    found = _DISTRO.fullmatch(distro.lower())
    return distribution_named(found[1]) if found else ""


def _source(qualifiers: dict[str, str]) -> str:
    """Returns the source package that the qualifiers name, as `name` or `name@version`."""
    source = next(filter(None, map(qualifiers.get, ("upstream", "sourcerpm", "source", "origin"))), "")
    if source.endswith((".src.rpm", ".nosrc.rpm")):
        name, *version = source.rsplit(".", 2)[0].rsplit("-", 2)
        return f"{name}@{'-'.join(version)}"
    if "@" not in source and source and (version_given := qualifiers.get("sourceversion")):
        return f"{source}@{version_given}"
    return source


def is_ubuntu_kernel(key: str) -> bool:
    """Tells whether the key is that of an Ubuntu kernel package.

    A kernel package's name contains the ABI number, so a record lists only the name of the fixed build.
    """
    return re.match(r"deb:ubuntu/linux-.*\d+\.\d+\.\d+-\d+", key) is not None
