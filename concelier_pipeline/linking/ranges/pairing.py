"""Pairs the products that CVE and NVD records name with the packages that other databases name.

A pair is made only within one flaw, and only on evidence such as the same name or repository.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.ranges.products import Product, products_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Pairing
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.identity.cpes import ANY, NA
from concelier_pipeline.packages.identity.package import key_type
from concelier_pipeline.packages.ranges.statements import fixed_versions, named_versions

# For each purl type, the values that NVD gives as the `target_sw` of its packages. Distributions are left out, because
# they have their own version numbering.
_TARGETS = {
    "cargo": ("rust",),
    "composer": ("php", "drupal", "typo3", "laravel", "symfony", "magento", "silverstripe", "craft_cms", "wordpress"),
    "cran": ("r",),
    "gem": ("ruby", "ruby_on_rails", "rails"),
    "golang": ("go", "golang", "kubernetes"),
    "hackage": ("haskell",),
    "hex": ("elixir", "erlang"),
    "maven": ("java", "jenkins", "maven"),
    "npm": ("node.js", "nodejs", "npm", "javascript"),
    "nuget": (".net", "asp.net", "nuget"),
    "pub": ("dart", "flutter"),
    "pypi": ("python", "pypi", "django"),
    "swift": ("swift",),
}
_EVERY_TARGET = {target for targets in _TARGETS.values() for target in targets}
_REPOSITORY = re.compile(r"(?:^|//|:)(?:www\.)?git(?:hub|lab)\.com/([^/]+/[^/#?]+?)(?:\.git)?(?:[/#?]|$)")
# Every product is compared with every package, up to this many pairs. Only a vendor's list of all its products comes
# near the limit.
_MOST_PAIRS = 10_000

Speakers = list[tuple[ScopedMember, list[Affected]]]


class Paired(NamedTuple):
    member: ScopedMember
    product: Product
    package_key: str
    # The other sources' records of the package.
    speakers: Speakers
    evidence: tuple[str, ...]
    # The versions that the flaw's other packages name as their fixes.
    foreign_fixes: set[str]

    @property
    def purl(self) -> str:
        return min(entry.purl or self.package_key for _, entries in self.speakers for entry in entries)

    @property
    def entries(self) -> list[list[list[Affected]]]:
        """Returns the package's entries, grouped by source and then by record."""
        by_source = defaultdict(list)
        for member, entries in self.speakers:
            by_source[member.observation.source].append(entries)
        return list(by_source.values())

    @property
    def stated(self) -> Pairing:
        record = self.member.observation
        return Pairing(record.source, record.advisory_id, self.product.name, self.purl, self.evidence)


def pairs_of(members: Sequence[ScopedMember]) -> list[Paired]:
    naming_products = [member for member in members if member.active and member.observation.format in ("cve5", "nvd")]
    packages = _packages(members) if naming_products else {}
    pairs = []
    for member in naming_products if packages else ():
        unkeyed = tuple(entry for entry in member.specific.affected if not entry.key)
        products = _without_copies(products_of(replace(member.specific, affected=unkeyed)))
        for key, speakers in sorted(packages.items()) if len(products) * len(packages) <= _MOST_PAIRS else ():
            others = [speaker for speaker in speakers if speaker[0].observation.source != member.observation.source]
            # If the product's source also names the package itself, the ordinary range comparison applies instead.
            for product in products if len(others) == len(speakers) else ():
                if evidence := _evidence(product, key, others, is_only_package=len(packages) == 1):
                    pairs.append(Paired(member, product, key, others, evidence, _fixes_besides(key, packages)))
    return pairs


def _fixes_besides(key: str, packages: dict[str, Speakers]) -> set[str]:
    others = (speakers for other, speakers in packages.items() if other != key)
    return fixed_versions(entry for speakers in others for _, entries in speakers for entry in entries)


def _without_copies(products: list[Product]) -> list[Product]:
    """Drops the products that an ADP repeats from the CNA.

    CISA's ADP repeats the CNA's product to give it a CPE, and often gets a bound wrong in doing so.
    """
    originals = {name for product in products if not product.author for name in _names_of_product(product)}
    return [product for product in products if not product.author or originals.isdisjoint(_names_of_product(product))]


def _packages(members: Sequence[ScopedMember]) -> dict[str, Speakers]:
    packages = defaultdict(list)
    for member in members:
        by_key = defaultdict(list)
        for entry in member.specific.affected if member.active else ():
            if entry.key and not entry.release and key_type(entry.key) in _TARGETS:
                by_key[entry.key].append(entry)
        for key, entries in by_key.items():
            packages[key].append((member, entries))
    return packages


def _evidence(product: Product, key: str, speakers: Speakers, is_only_package: bool) -> tuple[str, ...]:
    targets = {cpe.target_sw for cpe in product.cpes} - {NA}
    fitting = sorted(targets.intersection(_TARGETS[key_type(key)]))
    if targets and not fitting and ANY not in targets and targets <= _EVERY_TARGET:
        return ()
    names = sorted(_names_of_product(product) & _names_of_package(key))
    repositories = sorted(_repositories_of_product(product).intersection(_repositories_of_package(key, speakers)))
    # A repository may hold many packages, each with its own version numbers. So a shared repository counts as evidence
    # only together with a version that both sides name.
    versions = [] if names or not (repositories and is_only_package) else _shared_versions(product, speakers)
    if not (names or versions):
        return ()
    return (
        *(["the same name"] if names else []),
        *(f"the repository {name}" for name in repositories[:1]),
        *(f"the version {version}" for version in versions[:1]),
        *(f"the target software {name}" for name in fitting[:1]),
    )


def _shared_versions(product: Product, speakers: Speakers) -> list[str]:
    named = named_versions(entry for _, entries in speakers for entry in entries)
    bounds = {version.removeprefix("v").removesuffix("+incompatible") for role, version in named if role != "listed"}
    of_product = (bound for interval in product.intervals for bound in (interval.start, interval.end))
    return sorted(bounds.intersection(of_product) - {"0"})


@lru_cache(4096)
def _normalized_name(name: str) -> str:
    """Normalises a name to lower-case letters and digits. A leading dot becomes "dot", so `.net` is not Go's `net`."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<!\S)\.", "dot", name.lower()))


def _names_of_product(product: Product) -> set[str]:
    """Returns the normalised names that a product may go by.

    For example, `Apache Airflow` and `apache/airflow` also give `airflow`, and `Jenkins Git Plugin` also gives `git`.
    """
    name, vendor = product.product.lower(), (product.vendor or "").lower()
    short = re.sub(r"^(?:jenkins|apache)[ _]|[ _-](?:plugin|ruby gem|node module)$", "", name)
    return set(map(_normalized_name, (name, f"{vendor} {name}", short, name.rpartition("/")[2]))) - {""}


def _names_of_package(key: str) -> set[str]:
    kind, _, path = key.partition(":")
    steps = re.sub(r"[/.]v[0-9]+$", "", path).split("/") if kind == "golang" else path.split("/")
    # npm's `@scope/core` is not called `core`, whereas Maven's `jenkins-core` is Jenkins.
    last = "" if kind == "npm" else steps[-1]
    main = re.sub(r"-(?:core|parent)$", "", last) if kind == "maven" else ""
    return set(map(_normalized_name, (path, "".join(steps[-2:]), last, main))) - {""}


def _repositories_of_product(product: Product) -> set[str]:
    """Returns the `owner/repository` names that the product may have.

    GitHub, as a CNA, gives the owner as the vendor and the repository as the product.
    """
    name = re.sub(r"^apache ", "apache/", product.product.lower())
    stated = _REPOSITORY.search((product.repo or "").lower())
    return {name if "/" in name else f"{(product.vendor or '').lower()}/{name}", *(stated.groups() if stated else ())}


def _repositories_of_package(key: str, speakers: Speakers) -> Iterator[str]:
    links = (link.url for member, _ in speakers for link in member.specific.links if "package" in link.types)
    return (found[1] for address in (key, *links) if (found := _REPOSITORY.search(address.lower())))
