"""Which ecosystems and releases a tenant holds a real advisory database for.

A few records that happen to name npm packages do not make it safe to call an npm package clean. So records are
counted by ecosystem, and each publication keeps the result.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.epss import EPSS_FEED
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.cpes import cpe_keys
from concelier_pipeline.packages.databases import DATABASES, is_of_database
from concelier_pipeline.packages.identity import ecosystem_of
from concelier_pipeline.packages.parallel_lines import BuildLine
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.snapshot.linksets import each_observation
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import load_documents
from concelier_pipeline.store.tables import REVISIONS

# A record that also names other ecosystems may have come with one of those, as nine of PyPI's name Maven packages.
ONLY_THIS, ALSO_OTHERS, NO_DATABASE = "only", "shared", "other"
# Each pair publishes one set of records.
_SAME_PUBLISHER = {"apk/chainguard": "apk/wolfi", "rpm/opensuse": "rpm/suse"}
_LEAST_RECORDS_OF_RELEASE = 20
# It stands where an ecosystem would, for the records that name products by CPE.
CPE = "cpe"
# NVD has some 300,000. People often fetch a year or two of them.
_LEAST_NVD_RECORDS = 200_000

# The number of current records by ecosystem, release, source, one of the three kinds above and day, with tabs between.
Counts = dict[str, int]


class Holding(Struct, frozen=True):
    """What a tenant holds for one ecosystem, or one release of it."""

    ecosystem: str
    release: str
    # `part` is some of a database's records, too few to be all of it.
    extent: Literal["whole", "part", "strays"]
    sources: tuple[str, ...]
    records: int
    # The day on which the latest of the database's records was changed.
    newest: str | None


def _labels(record: Observation) -> Iterator[str]:
    if record.status != "active":
        return
    # The empty release stands for the whole ecosystem.
    places = set()
    for entry in record.everything().affected:
        if entry.key:
            ecosystem, base = ecosystem_of(entry.key), entry.release.partition(":")[0]
            is_release = "/" in ecosystem and BuildLine(entry.release, base).is_main
            places |= {(ecosystem, ""), (ecosystem, base if is_release else "")}
    day = (record.modified_at or record.published_at or "")[:10]
    if cpe_keys(record.general):
        # Only NVD sets out to give every product's flaws.
        yield "\t".join((CPE, "", record.source, ONLY_THIS if record.format == "nvd" else NO_DATABASE, day))
    publishers = {_SAME_PUBLISHER.get(ecosystem, ecosystem) for ecosystem, _ in places}
    kind = ONLY_THIS if len(publishers) == 1 or record.format == "csaf" else ALSO_OTHERS
    for ecosystem, release in places:
        if "\t" not in ecosystem:
            yield "\t".join(
                (ecosystem, release, record.source, kind if is_of_database(record, ecosystem) else NO_DATABASE, day)
            )


def change_of_counts(store: Store, cursors: range) -> Counts:
    """What these revisions add and take away."""
    weights: Counter[str] = Counter()
    for change, observation_id, superseded in store.select(
        REVISIONS, ("change", "observation_id", "supersedes"), OneOf("cursor", cursors)
    ):
        weights[observation_id] += -1 if change == "removed" else 1
        if change == "revised":
            weights[superseded] -= 1
    counts: Counter[str] = Counter()
    for observation_id, record in each_observation(store, weights):
        counts.update(dict.fromkeys(_labels(record), weights[observation_id]))
    return counts


def feed_ecosystems(feed: str) -> Collection[str] | None:
    """The ecosystems whose database a feed brings. None for a feed that is not tied to any."""
    if feed == EPSS_FEED:
        return ()
    if feed == "osv":
        return DATABASES.keys()
    if feed.startswith("osv:"):
        return [name for name, database in DATABASES.items() if database.osv_name.lower() == feed[4:].lower()]
    return ["rpm/redhat"] if feed in ("csaf:redhat", "csaf:redhat-vex") else None


def holdings_of(store: Store, counts: Counts) -> list[Holding]:
    fetches = load_documents(store, FETCH_PREFIX, FetchState)
    fetched = {one for feed, state in fetches.items() if state.last_success for one in feed_ecosystems(feed) or ()}
    by_kind: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    sources = defaultdict(set)
    # A fresh malware notice or in-house record must not make an old database look fresh, so those days are kept apart.
    newest: dict[tuple[str, str, bool], str] = defaultdict(str)
    for label, count in counts.items():
        ecosystem, release, source, kind, day = label.split("\t")
        by_kind[ecosystem, release][kind] += count
        sources[ecosystem, release].add(source)
        dated = ecosystem, release, kind != NO_DATABASE
        newest[dated] = max(newest[dated], day)
    holdings = []
    for (ecosystem, release), kinds in sorted(by_kind.items()):
        in_all, here = by_kind[ecosystem, ""][ONLY_THIS], kinds[ONLY_THIS] + kinds[ALSO_OTHERS]
        extent: Literal["whole", "part", "strays"] = "strays"
        if in_all and ecosystem == CPE:
            extent = (
                "whole" if in_all >= _LEAST_NVD_RECORDS or fetches.get("nvd", FetchState()).last_success else "part"
            )
        elif in_all and here:
            enough = in_all >= DATABASES[ecosystem].least_records and (not release or here >= _LEAST_RECORDS_OF_RELEASE)
            extent = "whole" if enough or ecosystem in fetched else "part"
        names, day = tuple(sorted(sources[ecosystem, release])), newest[ecosystem, release, bool(here)]
        holdings.append(Holding(ecosystem, release, extent, names, kinds.total(), day or None))
    return holdings
