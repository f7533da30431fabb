"""Finds the language packages whose files a deb, rpm or apk package installed.

The distribution's verdict may clear an owned package, so a package is owned only on good evidence. A mere dependency
is no evidence, and neither is a name that two packages share.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from concelier_pipeline.formats.sbom.listed import Entries, SbomEntry
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES
from concelier_pipeline.packages.identity.purl_query import Component, without_epoch
from concelier_pipeline.packages.identity.purls import split_purl

Owners = Mapping[Component, tuple[Component, ...]]


class _Layout(NamedTuple):
    """Describes where distributions install the packages of one language, and how they name them."""

    # Matches the path at which a distribution installs a language package. The group `runtime` is the interpreter's
    # version. The group `root` is the top-level npm package whose folder holds the path.
    folder: re.Pattern[str]
    # Matches the name of a distribution's package, such as `python3.11-six`. The group `name` is the name of the
    # language package inside (`six`), and `runtime` is the interpreter's version (`3.11`).
    owner_name: re.Pattern[str]


# The layout for each purl type. No folder is under /usr/local, /opt or a home folder, where pip, npm and gem install.
_LAYOUTS = {
    "pypi": _Layout(
        re.compile(r"/usr/lib(?:64)?/python(?P<runtime>[\d.]+)/(?:site|dist)-packages/[^/]+-info(?:/[^/]+)?$"),
        re.compile(r"(?:platform-)?py(?:thon)?(?P<runtime>[\d.]*)-(?P<name>.+)"),
    ),
    "npm": _Layout(
        re.compile(r"/usr/(?:lib/node_modules|lib/nodejs|share/nodejs)/(?P<root>(?:@[^/]+/)?[^/]+)/"),
        re.compile(r"(?:node(?:js)?\d*-|(?=npm$))(?P<name>.+)"),
    ),
    "gem": _Layout(
        re.compile(r"/usr/(?:share/gems|share/rubygems-integration|lib(?:64)?/ruby/gems)/"),
        re.compile(r"ruby(?:gem|[\d.]*)-(?:rubygem-)?(?P<name>.+)"),
    ),
    "maven": _Layout(
        re.compile(r"/usr/share/java/[^:]+$"),
        re.compile(r"(?:lib(?=.+-java$)|apache-)?(?P<name>.+?)(?:-java)?"),
    ),
}
# Distributions drop these affixes from a name: `python3-yaml` holds PyYAML, and `python3-dbus` holds dbus-python.
_PYTHON_AFFIX = re.compile(r"^python-|^py|-python$")
# Debian marks a repacked source, as in `1.26.5+dfsg`.
_REPACKED = re.compile(r"[+~.]+(?:dfsg|ds|cs|repack).*|\+~.*")


class _Package(NamedTuple):
    """One place where the SBOM lists a component."""

    component: Component
    entry: SbomEntry
    type: str
    name: str
    version: str
    source_name: str


def owners_of(entries: Entries, installs: Sequence[tuple[str, str]]) -> Owners:
    """Maps each owned component to the distribution's packages that installed it.

    `installs` holds the pairs of references that the SBOM states: a package, and a package whose files it installed.
    A component counts only if all its copies are owned. For example, six 1.15.0 is not owned if it lies both in
    /usr/lib and in a virtual environment.
    """
    if not installs and not any(entry.paths for listed in entries.values() for entry in listed):
        return {}
    packages = [
        _package(component, entry)
        for component, listed in entries.items()
        if isinstance(component, Component)
        for entry in listed
    ]
    installed = [package for package in packages if package.type in DISTRIBUTION_TYPES]
    others = [package for package in packages if package.type not in DISTRIBUTION_TYPES]
    # If the SBOM states ownership, its tool has read the packages' file lists, so a package that it omits is not owned.
    pairs = list(_by_relationship(installed, others, installs)) or _by_path(installed, others)
    owners: dict[Component, dict[Component, None]] = defaultdict(dict)
    owned_entries = set()
    for owner, package in pairs:
        owners[package.component][owner.component] = None
        owned_entries.add(id(package.entry))
    return {
        component: tuple(found)
        for component, found in owners.items()
        if all(id(entry) in owned_entries for entry in entries[component])
    }


def _package(component: Component, entry: SbomEntry) -> _Package:
    purl = split_purl(component.purl)
    name = purl.path if purl.type == "npm" else purl.path.rpartition("/")[2]
    source = (purl.qualifiers.get("upstream") or entry.hints.get("upstream", "")).partition("@")[0]
    source_name = source.rsplit("-", 2)[0] if source.endswith(".rpm") else source
    return _Package(component, entry, purl.type, name, purl.version or "", source_name)


def _plain_name(purl_type: str, name: str) -> str:
    """Spells a name so that a registry's and a distribution's spelling are equal."""
    name = re.sub(r"[-_./]+", "-", name.lower()).removeprefix("@")
    return _PYTHON_AFFIX.sub("", name) if purl_type == "pypi" else name


def _upstream_version(owner: _Package) -> str:
    """Returns the version without the distribution's own parts: `1.26.5` for `1:1.26.5+dfsg-3`."""
    return _REPACKED.sub("", without_epoch(owner.version).rsplit("-", 1)[0])


def _by_relationship(
    installed: list[_Package], others: list[_Package], installs: Sequence[tuple[str, str]]
) -> Iterator[tuple[_Package, _Package]]:
    owner_by_ref = {owner.entry.ref: owner for owner in installed if owner.entry.ref}
    packages_by_ref: dict[str, list[_Package]] = defaultdict(list)
    claimed: dict[str, list[_Package]] = defaultdict(list)
    for package in others:
        packages_by_ref[package.entry.ref].append(package)
    for owner_ref, ref in installs:
        # A reference that two entries share does not tell which of them is meant.
        if ref and owner_ref in owner_by_ref and len({id(package.entry) for package in packages_by_ref[ref]}) == 1:
            claimed[owner_ref] += packages_by_ref[ref]
    for owner_ref, packages in claimed.items():
        if not _was_overwritten(owner := owner_by_ref[owner_ref], packages):
            yield from ((owner, package) for package in packages)


def _was_overwritten(owner: _Package, packages: list[_Package]) -> bool:
    """Tells whether the package that the owner is named after now has another version.

    `npm install -g npm` replaces the files of the rpm `npm`, but the rpm's list of files still names their paths.
    """
    versions = {
        package.version
        for package in packages
        if (layout := _LAYOUTS.get(package.type))
        and (named := layout.owner_name.fullmatch(owner.name))
        and _plain_name(package.type, named["name"]) == _plain_name(package.type, package.name)
    }
    return bool(versions) and _upstream_version(owner) not in versions


def _by_path(installed: list[_Package], others: list[_Package]) -> Iterator[tuple[_Package, _Package]]:
    """Pairs a package in a distribution's folder with the installed package that has its name and its version."""
    for purl_type, layout in _LAYOUTS.items():
        located = [
            (package, folder)
            for package in others
            if package.type == purl_type and (folder := _only_folder(layout, package.entry.paths))
        ]
        candidates = _candidates(purl_type, layout, installed) if located else {}
        claims: dict[Component, list[tuple[_Package, _Package, str]]] = defaultdict(list)
        bundled = defaultdict(list)
        for package, folder in located:
            name, parts = _plain_name(purl_type, package.name), folder.groupdict()
            if "root" in parts and folder.string[folder.end() :] != "package.json":
                bundled[folder[0]].append(package)
                continue
            runtime = parts.get("runtime", "").replace(".", "")
            fitting = (
                (len(wanted), owner)
                for wanted, owner in candidates.get((name, package.version), ())
                if runtime.startswith(wanted) or wanted.startswith(runtime)
            )
            # In the folder of Python 3.11, `python3.11-six` comes before `python3-six`.
            if best := max(fitting, key=lambda pair: pair[0], default=None):
                claims[best[1].component].append((best[1], package, folder[0]))
        for of_owner in claims.values():
            # If the package lies in the folders of two interpreters, nothing tells which copy the owner installed.
            if len(of_owner) == 1:
                [(owner, package, folder_name)] = of_owner
                yield from ((owner, part) for part in (package, *bundled.get(folder_name, ())))


def _only_folder(layout: _Layout, paths: Sequence[str]) -> re.Match[str] | None:
    """Matches the first path, provided that all the paths lie in a distribution's folder."""
    matches = [layout.folder.match("/" + path.lstrip("/")) for path in paths]
    return matches[0] if matches and all(matches) else None


def _candidates(
    purl_type: str, layout: _Layout, installed: list[_Package]
) -> dict[tuple[str, str], list[tuple[str, _Package]]]:
    """Lists the possible owners of each name and version, each with the digits of the interpreter that it is for."""
    by_binary, by_source = defaultdict(list), defaultdict(list)
    for owner in installed:
        if named := layout.owner_name.fullmatch(owner.name):
            version, runtime = _upstream_version(owner), named.groupdict().get("runtime", "").replace(".", "")
            by_binary[_plain_name(purl_type, named["name"]), version].append((runtime, owner))
            # Debian builds `python3-pil` from the source package `pillow`.
            by_source[_plain_name(purl_type, owner.source_name), version].append((runtime, owner))
    return {**by_source, **by_binary}
