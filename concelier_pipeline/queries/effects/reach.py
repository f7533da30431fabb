"""Finds the flaws whose findings depend on a linkset's records, and the packages that can have those findings."""

from collections.abc import Collection
from typing import NamedTuple

from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.match_index import MatchIndex
from concelier_pipeline.packages.identity.cpes import ANY
from concelier_pipeline.packages.ranges.product_verdicts import product_key
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.disputes import disputes_of
from concelier_pipeline.store.packing import unpack_match_index
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import OBSERVATIONS


def flaws_depending_on(catalog: Catalog, keys: Collection[str]) -> set[str]:
    """Returns the flaws whose findings may change when the records in these linksets change.

    Besides the linksets themselves, the result has the CVEs that an erratum fixes, the flaws that a bundle covers, and
    the advisories that take their band from one of the linksets.
    """
    flaws, origins = set(_with_dependants(catalog, keys)), Origins(catalog)
    for _, packed in catalog.match_indexes(keys):
        index = unpack_match_index(packed)
        flaws.update(map(fold, index.outline.covers))
        flaws.update(cve for record in index.records for cve in origins.cves_behind(record.flaws_behind))
    return flaws


class PackageKeys(NamedTuple):
    own: set[str]
    # The other keys under which a purl can find the packages, such as the names of a source package's binaries.
    variants: set[str]


def packages_of_flaws(catalog: Catalog, flaws: Collection[str]) -> PackageKeys:
    """Returns the keys of the packages and products that the flaws' own records, errata and bundles name."""
    keys = PackageKeys(set(), set())
    for index in _with_dependants(catalog, flaws).values():
        for record in index.records:
            keys.variants.update(record.variants)
            keys.own.update(record.packages)
            keys.own.update(product_key(key) for key in record.product_keys if key.split(":")[1] != ANY)
    return keys


def _with_dependants(catalog: Catalog, keys: Collection[str]) -> dict[str, MatchIndex]:
    """Returns these linksets, and at any depth the errata, bundles and downstream advisories that are about them."""
    found: dict[str, MatchIndex] = {}
    asked, rows = set(keys), list(catalog.rows(keys).values())
    while rows:
        names: set[str] = set()
        ids: set[str] = set()
        for row in rows:
            found[row.key] = unpack_match_index(row.match_index)
            names.update(fold(member.advisory_id) for member in disputes_of(row).members if member.bundle)
            ids.update([row.key], (name for name in tags.names_in(row.tags) if not is_cve(name)))
        naming = catalog.store.select(OBSERVATIONS, ["advisory_id"], OneOf("tags", set(map(tags.target, ids))))
        # A CVE's own findings follow no other flaw that its records name.
        names.update(fold(name) for (name,) in naming if not is_cve(name))
        neighbours = catalog.rows(names - asked)
        moved = {key for name in names - asked - neighbours.keys() for key, _ in catalog.leads_to(name)} - asked
        neighbours |= catalog.rows(moved)
        asked |= names | moved
        rows = [row for row in neighbours.values() if _is_about_other_flaws(unpack_match_index(row.match_index))]
    return found


def _is_about_other_flaws(index: MatchIndex) -> bool:
    outline = index.outline
    return bool(outline.covers or outline.upstream) or any(record.flaws_behind for record in index.records)
