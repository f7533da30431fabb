"""Chooses the versions to ask `match` about, so that the answers cover every version of a package.

A verdict can change only at a version that some record names. So each named version is asked about, and one invented
version from each gap between two named versions.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from concelier_pipeline.linking.ranges.narrowness import without_spelled_out_versions
from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.packages.identity.cpe_query import is_of_distribution
from concelier_pipeline.packages.identity.cpes import Cpe
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, Package, key_type
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery
from concelier_pipeline.packages.ranges.interval_spans import bound_version
from concelier_pipeline.packages.ranges.product_verdicts import ProductStatement, cpe_key_in, product_query
from concelier_pipeline.packages.ranges.statements import spelled_versions
from concelier_pipeline.packages.ranges.version_spans import NamedVersions
from concelier_pipeline.packages.versions.schemes import SortKey, scheme_of, sort_key
from concelier_pipeline.queries.match.candidates import Statement

# No scheme can order a commit's hash.
UNORDERED_VERSION = "f" * 40
# Appending one of these suffixes to a version gives a slightly later version in at least one ecosystem's order. For
# example, 1.2 becomes 1.2.1. The more common suffixes come first.
_ENDINGS = (".1", ".0.1", ".0.0.0.1", ".post1", ".post0", "-1", "-r1", "+1", ".0", "-0.1", ".a", "a", "+0")
_EARLIEST = ("0.0.1", "0.0.0", "0", "0.0.0-0", "0.dev0", "0-alpha", "0.0.0-dev", "0.a", "0_alpha")
_LAST_NUMBER = re.compile(r"[0-9]{1,18}$")


class Probe(NamedTuple):
    version: str
    # The versions that have the same answer as this probe. None means the versions that cannot be ordered and that no
    # record names.
    span: VersionSpan | None
    is_ordered: bool = True


def versions_by_release(key: str, statements: Sequence[Statement]) -> dict[str, list[str]]:
    """Returns the versions at which the statements' verdicts may change, for each release that a purl can name."""
    named: dict[str, list[str]] = {}
    for statement in dict.fromkeys(statements):
        if isinstance(statement, ProductStatement):
            named.setdefault("", []).extend(statement.spelled_versions())
        for line, entries in statement.lines.items():
            versions = named.setdefault(line.base if key_type(key) in DISTRIBUTION_TYPES else "", [])
            versions += spelled_versions(list(map(without_spelled_out_versions, entries)))
            listed = (version for entry in entries for version in entry.versions)
            versions += (version for version in listed if sort_key(scheme_of(key), version) is None)
    # An entry that names no release holds in every release.
    return {release: list(dict.fromkeys([*named[release], *named.get("", ())])) for release in sorted(named)}


def probes_of(key: str, versions: Sequence[str]) -> list[Probe]:
    """Returns the probes in the order of their versions, followed by those whose versions cannot be ordered."""
    scheme = scheme_of(key)
    named, probes = NamedVersions(scheme, versions), []
    for (low_key, low), (high_key, high) in pairwise([(None, None), *named.ordered, (None, None)]):
        if inside := _version_between(scheme, low, low_key, high, high_key):
            probes.append(Probe(inside, VersionSpan(low, False, high, False)))
        if high:
            probes.append(Probe(bound_version(high), VersionSpan.only(high)))
    probes += [Probe(version, VersionSpan.only(version), is_ordered=False) for version in named.unordered]
    return [*probes, Probe(UNORDERED_VERSION, None, is_ordered=False)]


def _version_between(scheme: str, low: str | None, low_key: SortKey, high: str | None, high_key: SortKey) -> str | None:
    """Returns a version inside the gap, or None if the scheme has none there."""
    for version in _versions_near(scheme, low and bound_version(low), high and bound_version(high)):
        key = sort_key(scheme, version)
        if key is not None and (low is None or low_key < key) and (high is None or key < high_key):
            return version
    return None


def _versions_near(scheme: str, low: str | None, high: str | None) -> Iterator[str]:
    if high and scheme in ("deb", "rpm"):
        # A tilde sorts just below the build, and keeps the tags that tell which line of builds it is of.
        yield f"{high}~1"
    if not low:
        yield from _EARLIEST if high else ["1.0.0"]
        return
    plain = low.partition("+")[0] if scheme not in ("deb", "rpm") else low
    yield _LAST_NUMBER.sub(lambda number: str(int(number[0]) + 1), plain)
    yield from (start + ending for start in dict.fromkeys((plain, low)) for ending in _ENDINGS)
    if high:
        yield from (high + ending for ending in ("-0", ".dev0", "-alpha", "-dev", ".a", "_alpha"))


def query_for(key: str, release: str, version: str) -> PackageQuery | None:
    """Returns the query for a version of a package or product, or None if `match` would look up no record for it."""
    if cpe_key := cpe_key_in(key):
        cpe = Cpe(*cpe_key.split(":", 2))._replace(version=version.lower())
        return None if is_of_distribution(cpe) else product_query([cpe], lambda _: ())
    if key_type(key) == "rpm" and ":" not in version and version != UNORDERED_VERSION:
        version = f"0:{version}"
    return PackageQuery(Package(None, key, release), version, (Lookup(key, version),))
