"""Rates how well a tenant covers each ecosystem of a watch. The rating is a level, so that a drop can be noticed."""

from collections import defaultdict
from collections.abc import Iterable

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.coverage import CPE
from concelier_pipeline.model.watch import STALE_SHORTFALL
from concelier_pipeline.packages.databases import NO_ECOSYSTEM
from concelier_pipeline.packages.identity.package import ecosystem_of
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.queries.match.gaps import Extents, is_feed_relevant, stale_feeds
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog

_NONE, _PART, _STALE, _WHOLE = range(4)
SHORTFALLS = {
    _NONE: "the tenant no longer holds an advisory database for it",
    _PART: "the tenant now holds only part of its advisory database",
    _STALE: STALE_SHORTFALL,
}


def places_of(sbom: Sbom) -> set[str]:
    """Returns the ecosystems that the SBOM's components are in, each as `ecosystem` or `ecosystem:release`."""
    queries = [parse_query(component.purl, component.hints) for component in sbom.purl_components]
    places = {(ecosystem_of(query.package.key), query.package.release) for query in queries}
    places |= {(query.rebuilder, ecosystem_of(query.package.key)) for query in queries if query.rebuilder}
    places |= {(CPE, "") for _ in sbom.by_cpe}
    return {f"{ecosystem}:{release}".rstrip(":") for ecosystem, release in places if ecosystem not in NO_ECOSYSTEM}


class CoverageLevels:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog, self._stale = catalog, stale_feeds(catalog.store, settings)
        self._extents = Extents(catalog)

    @property
    def fingerprint(self) -> str:
        """Returns a hash that changes whenever a level may have changed."""
        extents = [(*place, holding.extent) for place, holding in self._extents.holdings.items()]
        return sha256_hex(canonical_json([extents, self._catalog.policy.covers, self._stale]))[:16]

    @property
    def unread(self) -> dict[str, str]:
        """Returns, for each ecosystem, a hash of the unread input that concerns the ecosystem."""
        by_ecosystem = defaultdict(list)
        for unread in self._extents.published.unread:
            for ecosystem in unread.touched_ecosystems:
                by_ecosystem[ecosystem].append(unread)
        return {ecosystem: sha256_hex(canonical_json(inputs))[:16] for ecosystem, inputs in by_ecosystem.items()}

    def of(self, places: Iterable[str]) -> dict[str, int]:
        return {place: self._level(*place.partition(":")[::2]) for place in sorted(places)}

    def _level(self, ecosystem: str, release: str) -> int:
        extent = self._extents.of(ecosystem, release)
        if extent in (None, "part"):
            return _PART if extent else _NONE
        return _STALE if any(is_feed_relevant(feed.name, {ecosystem}) for feed in self._stale) else _WHOLE
