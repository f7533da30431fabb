"""What a match could not check, and what the rest of it rests on."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import msgspec

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.packages.cpe_query import DISTRIBUTION_BY_CPE, CpeComponent, is_of_distribution
from concelier_pipeline.packages.cpes import ANY, NA
from concelier_pipeline.packages.databases import DATABASES, NO_ECOSYSTEM
from concelier_pipeline.packages.identity import ecosystem_named, ecosystem_of
from concelier_pipeline.packages.query import PackageQuery
from concelier_pipeline.packages.releases import ROLLING
from concelier_pipeline.packages.spellings import is_ubuntu_kernel
from concelier_pipeline.queries.coverage import CPE, Holding, change_of_counts, feed_ecosystems, holdings_of
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.match.candidates import Candidates
from concelier_pipeline.queries.match.report import Coverage, Extent, StaleFeed, Unchecked
from concelier_pipeline.queries.match.source_packages import PurlList
from concelier_pipeline.queries.unread import feeds_with_open_rejections
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import added_counts

Place = tuple[str, str]

NO_VERSION = "the purl has no version"
_ADD_SOURCE = "add upstream=NAME to the purl"
# By store and revision, the coverage of publications that an earlier release made without one.
_counted_late: dict[object, str] = {}


@lru_cache(maxsize=32)
def _decoded(coverage: str) -> dict[Place, Holding]:
    return {(one.ecosystem, one.release): one for one in msgspec.json.decode(coverage, type=list[Holding])}


def holdings(catalog: Catalog) -> dict[Place, Holding]:
    store, publication = catalog.store, catalog.last_publication()
    if publication.coverage:
        return _decoded(publication.coverage)
    if (key := (store.address, publication)) not in _counted_late:
        counts: Counter[str] = Counter()
        for cursors in cursor_spans(0, publication.revision):
            counts.update(change_of_counts(store, cursors))
        _counted_late[key] = msgspec.json.encode(holdings_of(store, added_counts({}, counts))).decode()
    return _decoded(_counted_late[key])


def extent_of(catalog: Catalog, ecosystem: str, release: str) -> Extent | None:
    """How far the tenant covers it. None for not at all."""
    held = holdings(catalog).get((ecosystem, release))
    if held and held.extent == "whole":
        return "whole"
    if not {(ecosystem, ""), (ecosystem, release)}.isdisjoint(map(ecosystem_named, catalog.policy.covers)):
        return "declared"
    return "part" if held and held.extent == "part" else None


class Gaps:
    """For one match."""

    def __init__(self, catalog: Catalog, has_records: Callable[[list[str]], bool]) -> None:
        self._catalog = catalog
        self._has_records = has_records
        self._holdings = holdings(catalog)
        self._declared = set(map(ecosystem_named, catalog.policy.covers))
        self._asked: set[str] = set()
        self._taken_for_sources: list[str] = []
        self._used: dict[Place, Coverage] = {}

    @property
    def coverage(self) -> tuple[Coverage, ...]:
        """Of the ecosystems and releases in which a package was checked."""
        return tuple(self._used[place] for place in sorted(self._used))

    @property
    def notices(self) -> Iterator[str]:
        """Why a package that counts as checked may still have flaws that were not found."""
        for one in self.coverage:
            if one.extent == "part":
                place = "CPEs, which is NVD" if one.ecosystem == CPE else f"{one.ecosystem} {one.release or ''}".strip()
                yield f"The tenant holds only part of the database for {place}, so its packages may have more flaws."
            if one.ecosystem == CPE:
                yield "Many CVEs have no CPE yet, recent ones above all, and a match by CPE cannot find those."
        if names := self._taken_for_sources:
            yield (
                f"Taken for source packages, of which no record speaks: {len(names):,}, such as {names[0]}. "
                f"If one is built from a source package of another name, {_ADD_SOURCE}."
            )

    def unchecked(
        self, purl: str, query: PackageQuery, by_key: Mapping[str, Candidates], listed_in: PurlList
    ) -> Unchecked | None:
        linksets = [one for key in query.keys for one in by_key[key].linksets]
        ecosystem, release = ecosystem_of(query.package.key), query.package.release
        # `pkg:github` is any repository. SBOM tools mark their actions, but a typed purl may well be one.
        is_known_action = any(one.package.startswith("pkg:githubactions/") for one in linksets)
        if ecosystem == "github" and (is_known_action or (query.version and not listed_in.is_sbom)):
            ecosystem = "githubactions"
        self._asked.add(ecosystem)
        held = self._holdings.get((ecosystem, release))
        declared = not self._declared.isdisjoint([(ecosystem, ""), (ecosystem, release)])
        of_database = (speaker for one in linksets for speaker in one.speakers if speaker.of_database)
        named = any(not release or line.base in ("", release) for one in of_database for line in one.claim.lines)
        if ecosystem in NO_ECOSYSTEM and not declared:
            return Unchecked(purl, f"no advisory database covers pkg:{ecosystem}", False)
        if reason := None if declared else self._why_not_covered(ecosystem, release, held, named):
            return Unchecked(purl, reason, True)
        if not query.version:
            # Any flaw that the package has comes as an `unknown` finding.
            return Unchecked(purl, NO_VERSION, False)
        lacks_source = "no" if linksets else listed_in.lacks_source(query, self._has_records)
        if lacks_source == "likely" or (is_ubuntu_kernel(query.package.key) and not query.source_named):
            return Unchecked(purl, f"flaws are filed under the source package, which is not named; {_ADD_SOURCE}", True)
        if lacks_source == "maybe":
            self._taken_for_sources.append(purl.partition("?")[0])
        held = held or Holding(ecosystem, release, "strays", (), 0, None)
        extent: Extent = "whole" if held.extent == "whole" else "declared" if declared else "part"
        self._used[ecosystem, release] = Coverage(
            ecosystem, release or None, held.sources, held.records, held.newest, extent
        )
        return None

    def unchecked_cpe(self, component: CpeComponent, is_named: bool) -> Unchecked | None:
        label, held, declared = component.label, self._holdings.get((CPE, "")), (CPE, "") in self._declared
        if any(map(is_of_distribution, component.cpes)):
            return Unchecked(label, DISTRIBUTION_BY_CPE, component.is_package)
        if not declared and (not held or held.extent == "strays"):
            fetch = f"`concelier run --feed nvd --tenant {self._catalog.store.tenant}`"
            return Unchecked(label, f"the tenant holds none of NVD's CPEs; add them with {fetch}", component.is_package)
        if not (is_named or declared):
            reason = "no record names this vendor and product, so NVD may spell them otherwise"
            return Unchecked(label, reason, component.is_package)
        if all(cpe.version == ANY or (cpe.version == NA and cpe.part != "h") for cpe in component.cpes):
            return Unchecked(label, "the CPE has no version", False)
        held = held or Holding(CPE, "", "strays", (), 0, None)
        extent: Extent = "whole" if held.extent == "whole" else "declared" if declared else "part"
        self._used[CPE, ""] = Coverage(CPE, None, held.sources, held.records, held.newest, extent)
        return None

    def _why_not_covered(self, ecosystem: str, release: str, held: Holding | None, named: bool) -> str | None:
        if ecosystem not in DATABASES:
            return (
                f"no advisory database is known for {ecosystem}; if your own records cover it, list it under `covers`"
            )
        name, overall = DATABASES[ecosystem].osv_name, self._holdings.get((ecosystem, ""))
        fetch = f"`concelier run --feed {shlex.quote(f'osv:{name}')} --tenant {self._catalog.store.tenant}`"
        if not overall or overall.extent == "strays":
            return f"the tenant holds no advisory database for {ecosystem}; add it with {fetch}"
        if "/" in ecosystem and not release and ecosystem.partition("/")[2] not in ROLLING:
            return f"the release of {name} is not named; add distro=RELEASE to the purl"
        if not held or held.extent == "strays":
            return f"the tenant holds no advisories for {name} {release}; if there are any, {fetch} adds them"
        if held.extent == "part" and not named:
            what = f"{name} {release}".strip() + f" ({held.records:,})"
            return f"the tenant holds only a few of the advisories for {what}; add the rest with {fetch}"
        return None

    def stale_feeds(self, settings: Settings) -> tuple[StaleFeed, ...]:
        stale = stale_feeds(self._catalog.store, settings) if self._catalog.is_latest else []
        return tuple(feed for feed in stale if bears_on(feed.name, self._asked))

    def unread_files(self, settings: Settings) -> Iterator[str]:
        """Such a file does not fail its feed, but what it says is missing or out of date."""
        store = self._catalog.store
        if not self._catalog.is_latest:
            return
        statuses = feed_statuses(store, settings)
        lacking = feeds_with_open_rejections(store) if statuses else ()
        for feed in statuses:
            if (feed.set_aside or feed.name in lacking) and bears_on(feed.name, self._asked):
                yield f"The feed {feed.name} has set files aside, so some flaws may be missing; see `concelier status`."


def stale_feeds(store: Store, settings: Settings) -> list[StaleFeed]:
    """One that was only tried by hand and never worked does not count."""
    stale = (one for one in feed_statuses(store, settings) if one.stale and (one.listed or one.last_success))
    return [StaleFeed(one.name, one.last_success) for one in stale]


def bears_on(feed: str, ecosystems: set[str]) -> bool:
    return (its_own := feed_ecosystems(feed)) is None or not ecosystems.isdisjoint(its_own)
