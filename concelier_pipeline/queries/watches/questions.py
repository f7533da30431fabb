"""Works out which components a person means by a name, a purl, a CPE or the id of a flaw."""

import re
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

import msgspec

from concelier_pipeline.model import tags
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import fold, is_advisory_id, is_cve
from concelier_pipeline.model.inventory import InventoryItem, search_form, short_name
from concelier_pipeline.model.match_index import MatchIndex
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.cpe_query import cpe_argument
from concelier_pipeline.packages.identity.cpes import ANY, NA, is_cpe
from concelier_pipeline.packages.identity.package import artifact_key, binary_key
from concelier_pipeline.packages.identity.purl_query import Component, parse_query, without_epoch
from concelier_pipeline.packages.identity.purls import MAX_PURL_LENGTH, is_purl
from concelier_pipeline.packages.ranges.product_verdicts import product_key
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import unpack_match_index
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import OBSERVATIONS, WATCHED_PACKAGES

QuestionKind = Literal["name", "purl", "cpe", "flaw"]

_NAME_AND_VERSION = re.compile(r"(.*?\S)(?: ?(?:@|==?) ?| |:|-(?=\d+\.\d))(v?\d[^\s@,<>=|]*?)(?:\.[xX])?")
_LIKE_AN_ID = re.compile(r".*\bCVE\W+\d{4}.*|.*\bGHSA\W+\w{4}.*|[A-Z]+(-[A-Z]+)*-\d{4,}[-:]\d[\w-]*", re.IGNORECASE)
# Finds the signs of a range, a pattern, a list or a web address. An `@` may only start a name, as in `@babel/core`.
_NOT_IN_A_NAME = re.compile(r"[<>=^~*?,;|]|(?<=.)@|//")
_TRAILING_ZEROS = re.compile(r"(\.0)+$")


class Question(NamedTuple):
    kind: QuestionKind
    # The whole names, and the parts of names, to look for among the watched products' components. Both are normalised
    # in the same way as the stored names.
    names: Collection[str]
    parts: Collection[str]
    # Tells whether a component that has one of those names is meant.
    means: Callable[[InventoryItem], bool]
    version: str | None = None
    # For a flaw: the folded ids of its linksets, and of the flaws that they fix or cover.
    flaws: frozenset[str] = frozenset()
    # For a name with a version: the whole text in its search form. It may be a name too, as `java-1.8.0-openjdk` is.
    whole_name: str | None = None

    def fits_version(self, item: InventoryItem) -> bool:
        """Tells whether a component may have the version that was asked for. One without a version may have any.

        A distribution's build counts: `3.0.2` finds `1:3.0.2-4`. Beside a name, the start of a version is enough:
        `2.14` finds `2.14.1`, but not `2.140`.
        """
        if not (self.version and item.version):
            return True
        if self.whole_name and any(self.whole_name in name for name in item.search_names):
            return True
        asked = _plain(self.version)
        ending = r"(\D|$)" if self.kind != "purl" else r"(\.0)*([-+~_]|$)"
        pattern = re.escape(asked if self.kind != "purl" else _TRAILING_ZEROS.sub("", asked)) + ending
        versions = [_plain(version) for version in (item.version, item.source_version) if version]
        return any(re.match(pattern, version) or _TRAILING_ZEROS.sub("", asked) == version for version in versions)


def _plain(version: str) -> str:
    return without_epoch(version).lower().removeprefix("v")


def question_of(catalog: Catalog, text: str) -> Question:
    if not (text and text.isprintable() and len(text) <= MAX_PURL_LENGTH):
        raise UsageError("give one line: a package's name or part of it, a purl, a CPE, or the id of a flaw")
    if is_purl(text):
        return _about_purl(text)
    if is_cpe(text):
        return _about_cpe(text)
    if is_advisory_id(text) and (found := catalog.leads_to(fold(text))):
        return about_flaws(catalog, [key for key, _ in found])
    # A CVE that only errata name has findings, but may have no linkset.
    if is_cve(text) and (question := about_flaws(catalog, [fold(text)])).names:
        return question
    if _LIKE_AN_ID.fullmatch(text):
        raise NotFoundError(
            f"no advisory has the id or alias {shortened(text)!r}, so it is not known which products it affects. "
            "Give the id alone, or ask for the package's name instead."
        )
    return _about_name(text)


def _about_name(text: str) -> Question:
    """Builds the question for a name, such as `log4j`, or for a name and a version, such as `log4j@2.14.1`."""
    # A part of a name is enough, so wildcards at its ends add nothing.
    if not (text := text.removesuffix(".jar").strip("*%").rstrip("-.@")):
        raise UsageError("give at least one letter of the name; the table `components` lists everything")
    split = _NAME_AND_VERSION.fullmatch(text)
    name, version = (search_form(split[1]), split[2]) if split else (search_form(text), None)
    if _NOT_IN_A_NAME.search(split[1] if split else text):
        raise UsageError(
            f"{shortened(text)!r} is not one name with at most one version, such as log4j or log4j@2.14. "
            "Ranges, lists and patterns are not understood; a part of the name finds all its versions."
        )

    def means(item: InventoryItem) -> bool:
        # The vendor's name for a product counts only where a match relies on the CPE, since SBOM tools guess the other
        # CPEs.
        products = (short_name(cpe) for cpe in item.cpes if product_key(cpe) in item.keys)
        return any(name in own for own in (*item.search_names, *products))

    return Question("name", (), [name], means, version, whole_name=search_form(text))


def _about_purl(text: str) -> Question:
    query = parse_query(text)
    key = query.package.key
    # The further keys find a component whose tool guessed its Maven group, or did not name its source package.
    keys = {key, artifact_key(key) if key.startswith("maven:") else binary_key(key, key.rpartition("/")[2])}
    wanted, names = {key.lower() for key in keys}, {short_name(key)}

    def means(item: InventoryItem) -> bool:
        is_unidentified = item.ecosystem in (None, "generic")
        return not wanted.isdisjoint(map(str.lower, item.keys)) or (is_unidentified and _is_named(item, names))

    return Question("purl", names, (), means, query.version)


def _about_cpe(text: str) -> Question:
    """Builds the question for a CPE. Many SBOMs give no CPEs, so a package with the product's name counts too."""
    cpes = cpe_argument(text).cpes
    cpe, names = cpes[0], {short_name(cpes[0].key)}

    def means(item: InventoryItem) -> bool:
        stated = (key.split(":", 2) for key in item.cpes)
        return _is_named(item, names) or any(
            product == cpe.product and (vendor == cpe.vendor or ANY in (vendor, cpe.vendor))
            for _, vendor, product in stated
        )

    has_version = cpe.version not in (ANY, NA) and not cpe.has_wildcard_version
    return Question("cpe", names, (), means, cpe.version if has_version else None)


def about_flaws(catalog: Catalog, linkset_keys: Collection[str]) -> Question:
    """Builds the question for the packages and products that any record names for these flaws."""
    origins, flaws = Origins(catalog), set(linkset_keys)
    # The id of an erratum or a bundle means the flaws that the record is about.
    for _, packed in catalog.match_indexes([key for key in linkset_keys if not is_cve(key)]):
        index = unpack_match_index(packed)
        flaws.update(map(fold, index.outline.covers), origins.cves_behind(_flaws_behind(index)))
    by_linkset = _tags_with_downstream(catalog, flaws)
    # Where an advisory leads to no CVE, its findings have that advisory's own id.
    flaws.update(() if any(map(is_cve, flaws)) else by_linkset)
    keys = _packages_with_findings(catalog.store, flaws)
    for row_tags in by_linkset.values():
        for kind, _, key in (tag.partition(" ") for tag in row_tags if tags.is_of_package(tag)):
            keys.add(product_key(key) if kind == tags.Kind.CPE else key)
    names = set(map(short_name, keys))

    def means(item: InventoryItem) -> bool:
        # If a component could not be checked, the records that name it may be the very ones that the tenant lacks.
        return not keys.isdisjoint(item.keys) or (bool(item.unchecked) and _is_named(item, names))

    return Question("flaw", names, (), means, flaws=frozenset(flaws))


def _flaws_behind(index: MatchIndex) -> tuple[str, ...]:
    return tuple(flaw for record in index.records for flaw in record.flaws_behind)


class _StoredComponents(msgspec.Struct):
    """Decodes only the components of a `WatchedPackage`."""

    components: tuple[Component, ...]


def _packages_with_findings(store: Store, flaws: set[str]) -> set[str]:
    """Returns the keys of the watched packages in which the last run found these flaws.

    No other index leads from a CVE to an erratum that names it only in a link.
    """
    bodies = store.select(WATCHED_PACKAGES, ["body"], OneOf("tags", list(map(tags.name, flaws))))
    packages = (msgspec.json.decode(body, type=_StoredComponents) for (body,) in bodies)
    return {parse_query(found.purl, found.hints).package.key for package in packages for found in package.components}


def _tags_with_downstream(catalog: Catalog, flaws: set[str]) -> dict[str, tuple[str, ...]]:
    """Returns, by key, the tags of the flaws' linksets and of the advisories that fix them or pass them on."""
    found: dict[str, tuple[str, ...]] = {}
    fresh = set(flaws)
    while fresh:
        found |= dict.fromkeys(fresh, ()) | {key: row.tags for key, row in catalog.rows(fresh).items()}
        ids = fresh.union(*(tags.names_in(found[key]) for key in fresh))
        naming = catalog.store.select(OBSERVATIONS, ["advisory_id"], OneOf("tags", list(map(tags.target, ids))))
        others = {key for (name,) in set(naming) for key, _ in catalog.leads_to(fold(name)) if not is_cve(key)}
        indexes = catalog.match_indexes(others.difference(found))
        fresh = {key for key, packed in indexes if not ids.isdisjoint(_flaws_behind(unpack_match_index(packed)))}
    return found


def _is_named(item: InventoryItem, names: set[str]) -> bool:
    # A Maven name starts with its group, and a component without a purl may have its group before its name too.
    has_group = item.ecosystem in (None, "generic", "maven")
    return any((name.rpartition("/")[2] if has_group else name) in names for name in item.search_names)
