"""Tells which ecosystems and releases a tenant holds a whole advisory database for.

Finding no record of a package means something only if the tenant holds the whole database of the package's ecosystem.
No number of records proves that. So a database is whole only if a feed or a snapshot that is known to be complete has
brought it. Each publication stores the result.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.coverage import CPE, FeedContents, FeedHolding, Place
from concelier_pipeline.model.epss import EPSS_FEED
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.databases import DATABASES, is_of_database
from concelier_pipeline.packages.distros.parallel_lines import BuildLine
from concelier_pipeline.packages.distros.rebuilds import REBUILDERS, upstream_key
from concelier_pipeline.packages.identity.cpes import cpe_keys
from concelier_pipeline.packages.identity.package import ecosystem_of
from concelier_pipeline.snapshot.linksets import each_observation
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import COVERAGE_PREFIX, FeedCoverage, load_documents
from concelier_pipeline.store.tables import REVISIONS

# The roles that a record can have in an ecosystem. A record that also names other ecosystems may have come with the
# database of one of those others: for example, nine of PyPI's records name Maven packages.
ONLY_THIS, ALSO_OTHERS, NO_DATABASE = "only", "shared", "other"
# The two ecosystems of each pair publish the same set of records.
_SAME_PUBLISHER = {
    "apk/chainguard": "apk/wolfi",
    "apk/bellsoft-hardened-containers": "apk/alpaquita",
    "echo": "deb/echo",
    "rpm/opensuse": "rpm/suse",
}
# The next constants are the thresholds of `_are_strays`. NVD has some 300,000 records.
_LEAST_RECORDS_OF_RELEASE, _LEAST_NVD_RECORDS, _LEAST_SHARE = 20, 200_000, 0.2
# A snapshot of fewer records than this was picked by hand, and so has no strays.
_HAND_PICKED = 20

# The number of current records by ecosystem, release, source, role and day. A key joins those five with tabs.
Counts = dict[str, int]


class Holding(Struct, frozen=True):
    """Describes what a tenant holds for one ecosystem, or for one release of an ecosystem."""

    ecosystem: str
    release: str
    # `part` means that the tenant has some of a database's records, and that no complete feed or snapshot has brought
    # the database.
    extent: Literal["whole", "part", "strays"]
    sources: tuple[str, ...]
    records: int
    # The day on which the latest of the database's records was changed.
    newest: str | None


def _roles(record: Observation) -> Iterator[tuple[str, str, str]]:
    """Yields each ecosystem and release that an active record names, with the record's role there."""
    if record.status != "active" or record.curated:
        return
    places = set()
    for entry in record.everything().affected:
        if entry.key:
            ecosystem, base = ecosystem_of(entry.key), entry.release.partition(":")[0]
            is_release = "/" in ecosystem and BuildLine(entry.release, base).is_main
            places |= {(ecosystem, ""), (ecosystem, base if is_release else "")}
            if ecosystem in REBUILDERS:
                # For a vendor of rebuilds, the rebuilt ecosystem takes the place of the release, as in `Echo:PyPI`.
                places.add((ecosystem, ecosystem_of(upstream_key(entry.key))))
    if cpe_keys(record.general):
        # Only NVD aims to list the flaws of every product.
        yield CPE, "", ONLY_THIS if record.format == "nvd" else NO_DATABASE
    publishers = {_SAME_PUBLISHER.get(ecosystem, ecosystem) for ecosystem, _ in places}
    role = ONLY_THIS if len(publishers) == 1 or record.format == "csaf" else ALSO_OTHERS
    for ecosystem, release in places:
        if "\t" not in ecosystem + release:
            yield ecosystem, release, role if is_of_database(record, ecosystem) else NO_DATABASE


def contents_of(records: Iterable[Observation]) -> FeedContents:
    active = [record for record in records if record.status == "active"]
    return FeedContents(len(active), dict(Counter("\t".join(role) for record in active for role in _roles(record))))


def change_of_counts(store: Store, cursors: range) -> Counts:
    """Counts what these revisions add and take away."""
    weights: Counter[str] = Counter()
    for change, observation_id, superseded in store.select(
        REVISIONS, ("change", "observation_id", "supersedes"), OneOf("cursor", cursors)
    ):
        weights[observation_id] += -1 if change == "removed" else 1
        if change == "revised":
            weights[superseded] -= 1
    counts: Counter[str] = Counter()
    for observation_id, record in each_observation(store, weights):
        day = (record.modified_at or record.published_at or "")[:10]
        for ecosystem, release, role in _roles(record):
            counts["\t".join((ecosystem, release, record.source, role, day))] += weights[observation_id]
    return counts


def ecosystems_by_name(feed: str) -> Collection[str] | None:
    """Returns the ecosystems whose database a live feed of this name brings, or None if the name does not tell."""
    if feed == EPSS_FEED:
        return ()
    if feed == "nvd":
        return [CPE]
    if feed == "osv":
        return DATABASES.keys()
    if feed.startswith("osv:"):
        return [name for name, database in DATABASES.items() if database.osv_name.lower() == feed[4:].lower()]
    return ["rpm/redhat"] if feed in ("csaf:redhat", "csaf:redhat-vex") else None


def vouched_places(store: Store) -> set[Place]:
    """Returns the places for which some feed or snapshot has brought the whole database."""
    return {place for places in places_by_feed(store).values() for place in places}


def places_by_feed(store: Store) -> dict[str, set[Place]]:
    """Returns the places for which each feed or snapshot has brought the whole database."""
    feeds = load_documents(store, COVERAGE_PREFIX, FeedCoverage)
    return {feed: set(_vouched_by(feed, coverage.holding)) for feed, coverage in feeds.items()}


def _vouched_by(feed: str, holding: FeedHolding) -> Iterator[Place]:
    """Yields the ecosystems and releases that a feed is the database for.

    For example, `osv:PyPI` is not the database for Maven, even if some of its records name Maven packages.
    """
    by_name, counts = ecosystems_by_name(feed) if holding.live else None, Counter(holding.contents.counts)
    for label in counts if holding.complete else ():
        ecosystem, release, role = label.split("\t")
        of_ecosystem = counts[f"{ecosystem}\t\t{ONLY_THIS}"]
        if role == NO_DATABASE or not of_ecosystem:
            continue
        if by_name is not None:
            is_database = ecosystem in by_name
        else:
            of_release = sum(counts[f"{ecosystem}\t{release}\t{role}"] for role in (ONLY_THIS, ALSO_OTHERS))
            least = _LEAST_NVD_RECORDS if ecosystem == CPE else DATABASES[ecosystem].least_records
            is_database = not (
                _are_strays(of_ecosystem, least, holding.contents.records)
                or _are_strays(of_release, _LEAST_RECORDS_OF_RELEASE, of_ecosystem)
            )
        if is_database and (holding.limit is None or (ecosystem, release) in holding.limit):
            yield ecosystem, release


def _are_strays(count: int, least: int, among: int) -> bool:
    """Tells whether some of a snapshot's records are too few, and too small a share, to count as a whole database.

    A snapshot of three PyPI records is the user's whole PyPI database. Three npm records among 3,000 for PyPI are not
    npm's. So a count can only deny that a database is whole, and never prove it.
    """
    return among >= _HAND_PICKED and count < least and count < among * _LEAST_SHARE


def holdings_of(counts: Counts, vouched: Collection[Place]) -> list[Holding]:
    by_role: dict[Place, Counter[str]] = defaultdict(Counter)
    sources = defaultdict(set)
    # A fresh malware notice or in-house record must not make an old database look fresh. So the dates of the
    # database's own records are kept apart from the dates of other records.
    newest: dict[tuple[str, str, bool], str] = defaultdict(str)
    for label, count in counts.items():
        ecosystem, release, source, role, day = label.split("\t")
        by_role[ecosystem, release][role] += count
        sources[ecosystem, release].add(source)
        dated = ecosystem, release, role != NO_DATABASE
        newest[dated] = max(newest[dated], day)
    holdings = []
    for (ecosystem, release), roles in sorted(by_role.items()):
        of_database = roles[ONLY_THIS] + roles[ALSO_OTHERS]
        extent: Literal["whole", "part", "strays"] = "strays"
        if of_database and by_role[ecosystem, ""][ONLY_THIS]:
            extent = "whole" if (ecosystem, release) in vouched else "part"
        names, day = tuple(sorted(sources[ecosystem, release])), newest[ecosystem, release, bool(of_database)]
        holdings.append(Holding(ecosystem, release, extent, names, roles.total(), day or None))
    return holdings
