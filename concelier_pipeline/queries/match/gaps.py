"""Tells which components a match could not check, and which databases the other components were checked against."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping

from concelier_pipeline.model.coverage import CPE, Place
from concelier_pipeline.model.times import now
from concelier_pipeline.packages.databases import DATABASES, NO_ECOSYSTEM
from concelier_pipeline.packages.distros.releases import ROLLING
from concelier_pipeline.packages.identity.cpe_query import DISTRIBUTION_BY_CPE, CpeComponent, is_of_distribution
from concelier_pipeline.packages.identity.cpes import ANY, NA
from concelier_pipeline.packages.identity.package import ecosystem_named, ecosystem_of
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.packages.identity.spellings import is_ubuntu_kernel
from concelier_pipeline.queries.coverage.databases import Holding, ecosystems_by_name
from concelier_pipeline.queries.coverage.published import decode_coverage
from concelier_pipeline.queries.coverage.unread_packages import UnreadInput, UnreadPackages
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.match.candidates import Candidates, index_tag
from concelier_pipeline.queries.match.report import Coverage, Extent, StaleFeed, Unchecked
from concelier_pipeline.queries.match.source_packages import PurlList
from concelier_pipeline.queries.repositories import repositories
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state

NO_VERSION = "the purl has no version"
ADD_RELEASE = "add distro=RELEASE to the purl"
_ADD_SOURCE = "add upstream=NAME to the purl"
NO_SOURCE = f"flaws are filed under the source package, which is not named; {_ADD_SOURCE}"
_NOT_RECORDED = "an earlier release published these advisories, and did not record which databases were whole"


class Extents:
    """Tells how far a tenant covers each ecosystem and release."""

    def __init__(self, catalog: Catalog) -> None:
        self.published = decode_coverage(catalog.last_publication().coverage)
        self.holdings = {(holding.ecosystem, holding.release): holding for holding in self.published.holdings}
        self.unread = UnreadPackages(self.published.unread)
        self._declared = set(map(ecosystem_named, catalog.policy.covers))

    def is_declared(self, ecosystem: str, release: str) -> bool:
        return not self._declared.isdisjoint([(ecosystem, ""), (ecosystem, release)])

    def of(self, ecosystem: str, release: str) -> Extent | None:
        """Returns how much of the database the tenant holds, or None if the tenant holds none of it."""
        held = self.holdings.get((ecosystem, release))
        if held and held.extent == "whole":
            return "whole"
        if self.is_declared(ecosystem, release):
            return "declared"
        return "part" if held and held.extent == "part" else None

    def is_covered(self, ecosystem: str, release: str) -> bool:
        """Tells whether every package of this release counts as checked, so that a copy of its records is reliable."""
        return self.of(ecosystem, release) in ("whole", "declared") and not self.unread.touches(ecosystem)


class Gaps:
    """Collects the gaps in coverage that one match meets."""

    def __init__(self, catalog: Catalog, has_records: Callable[[list[str]], bool]) -> None:
        self._catalog = catalog
        self._has_records = has_records
        self._extents = Extents(catalog)
        self._is_recorded = self._extents.published.is_recorded
        self._asked: set[str] = set()
        self._taken_for_sources: list[str] = []
        self._used: dict[Place, Coverage] = {}
        # By ecosystem, the reason why unread input has left a package unchecked.
        self.unread_reasons: dict[str, str] = {}

    @property
    def coverage(self) -> tuple[Coverage, ...]:
        """Lists the ecosystems and releases whose records a package was compared with."""
        return tuple(self._used[place] for place in sorted(self._used))

    @property
    def notices(self) -> Iterator[str]:
        """Yields the reasons why a package that counts as checked may still have flaws that were not found."""
        if (CPE, "") in self._used:
            yield "Many CVEs have no CPE yet, recent ones above all, and a match by CPE cannot find those."
        if names := self._taken_for_sources:
            yield (
                f"Taken for source packages, of which no record speaks: {len(names):,}, such as {names[0]}. "
                f"If one is built from a source package of another name, {_ADD_SOURCE}."
            )

    def unchecked(
        self, purl: str, query: PackageQuery, by_key: Mapping[str, Candidates], listed_in: PurlList
    ) -> Unchecked | None:
        linksets = [candidate for key in query.keys if by_key[key].is_named for candidate in by_key[key].linksets]
        ecosystem, release = ecosystem_of(query.package.key), query.package.release
        # `pkg:github` can name any repository, and not only a GitHub Action. SBOM tools mark the actions that they
        # list, but a typed purl has no such mark, so a typed purl with a version is taken for an action.
        is_known_action = any(candidate.package.startswith("pkg:githubactions/") for candidate in linksets)
        if ecosystem == "github" and (is_known_action or (query.version and not listed_in.is_sbom)):
            ecosystem = "githubactions"
        self._asked.add(ecosystem)
        unread = self._extents.unread.naming(map(index_tag, query.keys))
        if not self._extents.is_declared(ecosystem, release):
            if ecosystem in NO_ECOSYSTEM and not unread:
                return Unchecked(purl, f"no advisory database covers pkg:{ecosystem}", False)
            if ecosystem not in NO_ECOSYSTEM and (reason := self._why_not_covered(ecosystem, release)):
                return Unchecked(purl, reason, True)
        if unread := unread or self._extents.unread.about_all_of(ecosystem):
            return Unchecked(purl, self._not_read(ecosystem, unread), True)
        if not query.version:
            # Every flaw of the package is still reported, as an `unknown` finding.
            return Unchecked(purl, NO_VERSION, False)
        if query.rebuilder and (reason := self._why_rebuild_not_checked(query.rebuilder, ecosystem)):
            return Unchecked(purl, reason, True)
        held = self._extents.holdings.get((ecosystem, release))
        lacks_source = listed_in.lacks_source(query, bool(linksets), held.sources if held else (), self._has_records)
        if lacks_source == "likely" or (is_ubuntu_kernel(query.package.key) and not query.source_named):
            return Unchecked(purl, NO_SOURCE, True)
        if lacks_source == "maybe":
            self._taken_for_sources.append(purl.partition("?")[0])
        self._note_use(ecosystem, release)
        return None

    def unchecked_cpe(self, component: CpeComponent, keys: Iterable[str], is_named: bool) -> Unchecked | None:
        label, extent = component.label, self._extents.of(CPE, "")
        if any(map(is_of_distribution, component.cpes)):
            return Unchecked(label, DISTRIBUTION_BY_CPE, component.is_package)
        self._asked.add(CPE)
        if unread := self._extents.unread.naming(map(index_tag, keys)):
            return Unchecked(label, self._not_read(CPE, unread), True)
        if not extent:
            reason = f"the tenant holds none of NVD's CPEs; add them with {self._run('--feed nvd')}"
            return Unchecked(label, reason if self._is_recorded else _NOT_RECORDED, component.is_package or is_named)
        if extent == "part":
            self._note_use(CPE, "")
            # If a record names the product, it is known software, and the missing records may well be about it.
            return Unchecked(label, self._not_vouched_for("NVD", "nvd"), component.is_package or is_named)
        if unread := self._extents.unread.about_all_of(CPE):
            return Unchecked(label, self._not_read(CPE, unread), component.is_package or is_named)
        if not (is_named or self._extents.is_declared(CPE, "")):
            reason = "no record names this vendor and product, so NVD may spell them otherwise"
            return Unchecked(label, reason, component.is_package)
        if all(cpe.version == ANY or (cpe.version == NA and cpe.part != "h") for cpe in component.cpes):
            return Unchecked(label, "the CPE has no version", False)
        self._note_use(CPE, "")
        return None

    def is_covered(self, query: PackageQuery) -> bool:
        """Tells whether the tenant has all that the package's own database says about it."""
        ecosystem, unread = ecosystem_of(query.package.key), self._extents.unread
        is_whole = self._extents.of(ecosystem, query.package.release) in ("whole", "declared")
        return is_whole and not (unread.naming(map(index_tag, query.keys)) or unread.about_all_of(ecosystem))

    def lacks_database(self, query: PackageQuery) -> bool:
        """Tells whether a purl is unchecked only because no advisory database exists for its type."""
        is_declared = self._extents.is_declared(ecosystem_of(query.package.key), "")
        return not (is_declared or self._extents.unread.naming(map(index_tag, query.keys)))

    def _note_use(self, ecosystem: str, release: str) -> None:
        held = self._extents.holdings.get((ecosystem, release)) or Holding(ecosystem, release, "strays", (), 0, None)
        extent = self._extents.of(ecosystem, release) or "part"
        self._used[ecosystem, release] = Coverage(
            ecosystem, release or None, held.sources, held.records, held.newest, extent
        )

    def _why_not_covered(self, ecosystem: str, release: str) -> str | None:
        if ecosystem not in DATABASES:
            return (
                f"no advisory database is known for {ecosystem}; if your own records cover it, list it under `covers`"
            )
        if not self._is_recorded:
            return _NOT_RECORDED
        name, extent = DATABASES[ecosystem].osv_name, self._extents.of(ecosystem, release)
        feed = shlex.quote(f"osv:{name}")
        fetch = self._run(f"--feed {feed}")
        if not self._extents.of(ecosystem, ""):
            return f"the tenant holds no advisory database for {ecosystem}; add it with {fetch}"
        if "/" in ecosystem and not release and ecosystem.partition("/")[2] not in ROLLING:
            return f"the release of {name} is not named; {ADD_RELEASE}"
        if not extent:
            return f"the tenant holds no advisories for {name} {release}; if there are any, {fetch} adds them"
        if extent == "part":
            self._note_use(ecosystem, release)
            return self._not_vouched_for(f"{name} {release}".strip(), feed)
        return None

    def _why_rebuild_not_checked(self, vendor: str, ecosystem: str) -> str | None:
        """Returns why a vendor's rebuild of a package cannot be checked, or None if it can.

        A rebuild can have flaws of its own, which only the vendor's database lists.
        """
        self._asked.add(vendor)
        reason = None if self._extents.is_declared(vendor, ecosystem) else self._why_not_covered(vendor, ecosystem)
        if not reason and (unread := self._extents.unread.about_all_of(vendor)):
            reason = self._not_read(vendor, unread)
        if not reason:
            self._note_use(vendor, ecosystem)
        return reason and f"it is a rebuild by {DATABASES[vendor].osv_name}, and {reason}"

    def _not_vouched_for(self, database: str, feed: str) -> str:
        fetch, vouch = self._run(f"--feed {feed}"), self._run("PATH --snapshot NAME")
        return (
            f"the tenant may hold only part of the database for {database}; fetch it with {fetch}, "
            f"or if your files are all of it, read them with {vouch}"
        )

    def _not_read(self, ecosystem: str, unread: UnreadInput) -> str:
        if unread.is_held:
            reason = f"the last snapshot of {unread.name} may be incomplete ({unread.cause})"
        else:
            dismiss = f"`concelier dismiss {shlex.quote(unread.name)} --tenant {self._catalog.store.tenant}`"
            reason = (
                f"input that may concern it was not read ({unread.name}: {unread.cause}); "
                f"read a good copy, or accept the gap with {dismiss}"
            )
        self.unread_reasons.setdefault(ecosystem, reason)
        return reason

    def _run(self, arguments: str) -> str:
        return f"`concelier run {arguments} --tenant {self._catalog.store.tenant}`"

    def stale_feeds(self, settings: Settings) -> tuple[StaleFeed, ...]:
        store, moment = self._catalog.store, self._catalog.moment
        stale = stale_feeds(store, settings) if self._catalog.is_latest else []
        if moment and not self._catalog.is_latest:
            stale = _not_yet_backfilled(store, moment.at)
        return tuple(feed for feed in stale if is_feed_relevant(feed.name, self._asked))


def stale_feeds(store: Store, settings: Settings) -> list[StaleFeed]:
    """Returns the feeds that are past their age limit, except any that was only tried by hand and never worked."""
    stale = (
        status for status in feed_statuses(store, settings) if status.stale and (status.listed or status.last_success)
    )
    by_name = {status.name: StaleFeed(status.name, status.last_success) for status in stale}
    return list((by_name | {feed.name: feed for feed in _not_yet_backfilled(store, now())}).values())


def _not_yet_backfilled(store: Store, at: str) -> list[StaleFeed]:
    """Returns the tenant's git repositories if a backfill was stopped, or is under way, before this time."""
    through = load_state(store).backfill_through
    return [StaleFeed(feed, through) for feed in repositories(store)] if "" < through < at else []


def is_feed_relevant(feed: str, ecosystems: set[str]) -> bool:
    # NVD also rates the flaws of every ecosystem's packages.
    return (
        feed == "nvd"
        or (feed_ecosystems := ecosystems_by_name(feed)) is None
        or not ecosystems.isdisjoint(feed_ecosystems)
    )
