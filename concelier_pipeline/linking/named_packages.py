"""Finds where sources file one flaw under different packages of one ecosystem.

Different names are no disagreement if they mean the same software, as after a rename, or if one package only contains
the other.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from concelier_pipeline.linking.facts import is_malware
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, key_type
from concelier_pipeline.packages.ranges.statements import fixed_versions, named_versions

# Names of these purl types cannot be compared between sources. Each distribution, and Bitnami, chooses its own names.
# A `github` purl names a repository, and a `generic` purl may name anything.
_WITHOUT_SHARED_NAMES = {*DISTRIBUTION_TYPES, "bitnami", "generic", "github"}
# Every package is compared with every other, up to this many. A longer list is a vendor's list of all that it ships.
_MOST_PACKAGES = 100
_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_GO_ITSELF = ("stdlib", "toolchain")
_GO_MAJOR = re.compile(r"[/.]v[0-9]+(?=/|$)")
# Matches an ending that does not change which project a Maven artifact belongs to: `-parent` for the project's parent
# module, or `_2.13` for the version of Scala that a module is built for.
_MAVEN_ENDING = re.compile(r"(?:-(?:parent|project|root|bom)|_[0-9.]+)$")
_SHIPS_A_COPY = re.compile(
    r"\b(?:third[- ]party|bundle[sd]|vendor(?:s|ed)|embeds|ships with|depends on|dependency|(?:copy|fork) of)\b",
    re.IGNORECASE,
)


class NamedPackage(NamedTuple):
    """Holds one package that one member calls affected."""

    member: ScopedMember
    key: str
    entries: list[Affected]

    @property
    def purl(self) -> str:
        return min(entry.purl or self.key for entry in self.entries)

    @property
    def path(self) -> str:
        return self.key.partition(":")[2].lower()

    @property
    def bounds(self) -> set[str]:
        """Returns the versions at which the member's ranges end."""
        ends = {interval.end for entry in self.entries for interval in entry.intervals}
        named = (version for _, version in named_versions(self.entries) if version in ends)
        return {version.removeprefix("v").removesuffix("+incompatible") for version in named}


def disputed_packages(members: Sequence[ScopedMember]) -> Iterator[NamedPackage]:
    """Yields every package of each ecosystem in which the sources fall into groups that share no package."""
    if len(members) < 2:
        return
    for by_source in _by_ecosystem_and_source(members).values():
        named = [package for packages in by_source.values() for package in packages]
        is_comparable = len(by_source) > 1 and len(named) <= _MOST_PACKAGES
        # A malware campaign has many packages, and each notice names a different one. Such notices do not disagree.
        if is_comparable and not _all_agree(list(by_source.values())) and not is_malware(members):
            yield from named


def _by_ecosystem_and_source(members: Sequence[ScopedMember]) -> dict[str, dict[str, list[NamedPackage]]]:
    found: dict[str, dict[str, list[NamedPackage]]] = defaultdict(lambda: defaultdict(list))
    # A bundle does not say which of its packages has which flaw.
    for member in (member for member in members if member.active and not member.bundle):
        by_key = defaultdict(list)
        for entry in member.specific.affected:
            if entry.key and entry.purl and entry.status == "affected" and not entry.release:
                by_key[entry.key].append(entry)
        for key, entries in by_key.items():
            if (kind := key_type(key)) not in _WITHOUT_SHARED_NAMES:
                found[kind][member.observation.source].append(NamedPackage(member, key, entries))
    return found


def _all_agree(sources: list[list[NamedPackage]]) -> bool:
    """Tells whether the sources form one group. Two that share no package agree if a third names a package of each."""
    joined, apart = sources[:1], sources[1:]
    for packages in joined:
        for others in list(apart):
            if any(_are_compatible(*pair) for pair in product(packages, others)):
                apart.remove(others)
                joined.append(others)
    return not apart


def _are_compatible(first: NamedPackage, second: NamedPackage) -> bool:
    if first.key == second.key:
        return True
    return any(_is_same_software(*pair) or _contains(*pair) for pair in ((first, second), (second, first)))


def _is_same_software(package: NamedPackage, other: NamedPackage) -> bool:
    """Tells whether the two are one package before and after a move, as to another Maven group or npm scope."""
    if key_type(package.key) in ("golang", "swift"):
        return _is_same_module(package, other)
    return _name(package) == _name(other)


def _name(package: NamedPackage) -> str:
    name = package.path.rpartition("/")[2]
    return _MAVEN_ENDING.sub("", name) if key_type(package.key) == "maven" else name


def _is_same_module(package: NamedPackage, other: NamedPackage) -> bool:
    """Tells whether two paths lead to one repository.

    A path may name a folder of the module, another major version, an earlier owner, or the project's own domain: for
    example, `github.com/go-gitea/gitea` is `code.gitea.io/gitea`.
    """
    steps, other_steps = (_GO_MAJOR.sub("", named.path).split("/") for named in (package, other))
    name = steps[:3][-1] if steps[0] in _FORGES else steps[-1]
    if name in other_steps[2 if other_steps[0] in _FORGES else 1 :]:
        return True
    # A repository that got a wholly new name keeps its versions, and the record under the old name links to it.
    address = f"//{'/'.join(steps[:3])}/"
    return bool(package.bounds & other.bounds) and any(
        address in f"{url.lower()}/" for url in other.member.specific.references
    )


def _contains(whole: NamedPackage, part: NamedPackage) -> bool:
    """Tells whether `whole` is affected because it contains `part`, so that both sources can be right."""
    kind = key_type(whole.key)
    if kind == "golang" and part.path in _GO_ITSELF:
        return True
    namespace, part_namespace = whole.path.rpartition("/")[0], part.path.rpartition("/")[0]
    is_named_after_whole = _name(part).startswith(f"{_name(whole)}-")
    # A project and its modules share their versions, as `symfony/symfony` and `symfony/yaml` do.
    is_one_project = kind in ("maven", "composer") and f"{part_namespace}.".startswith(f"{namespace}.")
    if is_one_project and (is_named_after_whole or _name(whole) == namespace.rpartition(".")[2]):
        return True
    # Elsewhere each package has its own versions, so a bound that both records name was copied to the wrong package.
    if whole.bounds & part.bounds:
        return False
    has_own_fixes = fixed_versions(whole.entries) and fixed_versions(part.entries)
    text = f"{whole.member.observation.title or ''} {whole.member.description or ''}"
    return bool((is_named_after_whole and has_own_fixes) or _SHIPS_A_COPY.search(text))
