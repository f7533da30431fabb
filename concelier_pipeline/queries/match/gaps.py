"""What a match could not check, and what the rest of it rests on."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache

import msgspec

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.packages.databases import DATABASES, NO_ECOSYSTEM
from concelier_pipeline.packages.identity import ecosystem_named, ecosystem_of
from concelier_pipeline.packages.query import PackageQuery
from concelier_pipeline.packages.releases import ROLLING
from concelier_pipeline.queries.coverage import Holding, change_of_counts, feed_ecosystems, holdings_of
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.match.candidates import Candidates
from concelier_pipeline.queries.match.report import Coverage, Extent, StaleFeed, Unchecked
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.state import added_counts

Place = tuple[str, str]

# Among this many of a distribution's packages, some always have a source package of another name.
_MANY_PACKAGES = 10
_LIKE_A_BINARY = re.compile(
    r"lib.+|py(thon)?3?-.+|.+-(libs?|dev(el)?|bin|common|core|base|data|doc|utils|tools|client|server|minimal|bundle)\d*"
)
# By store and revision, the coverage of publications that an earlier release made without one.
_counted_late: dict[object, str] = {}


@lru_cache(maxsize=32)
def _decoded(coverage: str) -> dict[Place, Holding]:
    return {(one.ecosystem, one.release): one for one in msgspec.json.decode(coverage, type=list[Holding])}


def _holdings(catalog: Catalog) -> dict[Place, Holding]:
    store, publication = catalog.store, catalog.last_publication()
    if publication.coverage:
        return _decoded(publication.coverage)
    if (key := (store.address, publication)) not in _counted_late:
        counts: Counter[str] = Counter()
        for cursors in cursor_spans(0, publication.revision):
            counts.update(change_of_counts(store, cursors))
        _counted_late[key] = msgspec.json.encode(holdings_of(store, added_counts({}, counts))).decode()
    return _decoded(_counted_late[key])


class Gaps:
    """For one match."""

    def __init__(self, catalog: Catalog, queries: Collection[PackageQuery]) -> None:
        self._catalog = catalog
        self._holdings = _holdings(catalog)
        self._declared = set(map(ecosystem_named, catalog.policy.covers))
        self._asked = Counter(ecosystem_of(query.package.key) for query in queries)
        self._sources_named = {ecosystem_of(query.package.key) for query in queries if query.source_named}
        self._used: dict[Place, Coverage] = {}

    @property
    def coverage(self) -> tuple[Coverage, ...]:
        """Of the ecosystems and releases in which a package was checked."""
        return tuple(self._used[place] for place in sorted(self._used))

    def unchecked(self, purl: str, query: PackageQuery, by_key: Mapping[str, Candidates]) -> Unchecked | None:
        linksets = [one for key in query.keys for one in by_key[key].linksets]
        ecosystem, release = ecosystem_of(query.package.key), query.package.release
        # `pkg:github` is any repository, and an action only if an advisory knows it as one.
        if ecosystem == "github" and any(one.package.startswith("pkg:githubactions/") for one in linksets):
            ecosystem = "githubactions"
        held = self._holdings.get((ecosystem, release))
        declared = not self._declared.isdisjoint([(ecosystem, ""), (ecosystem, release)])
        named = any(speaker.of_database for one in linksets for speaker in one.speakers)
        if ecosystem in NO_ECOSYSTEM and not declared:
            return Unchecked(purl, f"no advisory database covers pkg:{ecosystem}", False)
        if reason := None if declared else self._why_not_covered(ecosystem, release, held, named):
            return Unchecked(purl, reason, True)
        if not query.version:
            # Any flaw that the package has comes as an `unknown` finding.
            return Unchecked(purl, "the purl has no version", False)
        if not linksets and self._may_be_a_binary(ecosystem, query):
            reason = "flaws are filed under the source package, which is not named; add upstream=NAME to the purl"
            return Unchecked(purl, reason, True)
        held = held or Holding(ecosystem, release, "strays", (), 0, None)
        extent: Extent = "whole" if held.extent == "whole" else "declared" if declared else "part"
        self._used[ecosystem, release] = Coverage(
            ecosystem, release or None, held.sources, held.records, held.newest, extent
        )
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

    def _may_be_a_binary(self, ecosystem: str, query: PackageQuery) -> bool:
        if not (ecosystem in DATABASES and DATABASES[ecosystem].by_source) or ecosystem in self._sources_named:
            return False
        return self._asked[ecosystem] >= _MANY_PACKAGES or bool(
            _LIKE_A_BINARY.fullmatch(query.package.key.rpartition("/")[2])
        )

    def stale_feeds(self, settings: Settings) -> tuple[StaleFeed, ...]:
        """But for those of other ecosystems, and one that was tried by hand and never worked, as a mistyped name."""
        if not self._catalog.is_latest:
            return ()
        stale = (
            one
            for one in feed_statuses(self._catalog.store, settings)
            if one.stale and (one.listed or one.last_success)
        )
        asked = {*self._asked, *(ecosystem for ecosystem, _ in self._used)}
        return tuple(
            StaleFeed(one.name, one.last_success)
            for one in stale
            if (ecosystems := feed_ecosystems(one.name)) is None or not asked.isdisjoint(ecosystems)
        )
