"""Holds the state of a tenant's pipeline: one row, written in the same transaction as the data that it describes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from concelier_pipeline.model.backfill import RepositoryHistory
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.coverage import FeedContents, FeedHolding, Place
from concelier_pipeline.model.digest import EMPTY_SUM, digest_of
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import Store, get_one, highest_key, starting_with
from concelier_pipeline.store.tables import DOCUMENTS, REVISIONS, DocumentRow

Document = TypeVar("Document", bound=Struct)


class SourceState(Struct):
    records: int = 0
    last_arrival: str | None = None


class FeedSnapshot(Struct):
    """Describes a feed whose input in one intake is complete, so that records missing from the input can be removed."""

    # The release dates of the feed's newest KEV catalogue in this intake, and of its newest complete catalogue.
    edition: str = ""
    whole_edition: str = ""
    # The folders and archives that the feed was read from, if the user named them.
    roots: list[str] = []

    # These fields are filled from the store when the intake is sealed.
    carried_before: int = 0
    outdated: bool = False
    last_whole_edition: str = ""

    def include(self, other: "FeedSnapshot") -> None:
        self.edition = max(self.edition, other.edition)
        self.whole_edition = max(self.whole_edition, other.whole_edition)
        self.roots = sorted({*self.roots, *other.roots}) if other.roots else self.roots


class Container(Struct):
    """Says what was found in a folder or archive that the user named."""

    feed: str
    has_advisories: bool = False
    # The number of skipped files, apart from READMEs and the like, and the name and cause of one skipped file.
    skipped: int = 0
    example: str = ""

    def include(self, other: "Container") -> None:
        self.has_advisories |= other.has_advisories
        self.skipped += other.skipped
        self.example = min(filter(None, (self.example, other.example)), default="")


class FeedRead(Struct):
    """Says what one intake read of a feed or a snapshot. Plain paths have no FeedRead, since they prove no coverage."""

    live: bool = False
    # True if the read is the whole feed at once, and so replaces what was known of the feed.
    snapshot: bool = False
    # True if this read and the earlier reads together are the whole feed. False for a fetch that failed part way.
    finished: bool = False
    # True if the live feed was read from its beginning, and not from a cursor.
    from_start: bool = False
    # True if an archive, folder or file could not be opened, so that any number of records may be missing.
    broken: bool = False
    contents: FeedContents = field(default_factory=FeedContents)
    limit: tuple[Place, ...] | None = None
    # True if `contents` counts all that the feed has now, although this read brought only what changed.
    counts_all: bool = False

    def include(self, other: "FeedRead") -> None:
        self.live |= other.live
        self.snapshot |= other.snapshot
        self.finished |= other.finished
        self.from_start |= other.from_start
        self.broken |= other.broken
        self.contents.add(other.contents)
        if other.limit is not None:
            self.limit = tuple(place for place in other.limit if self.limit is None or place in self.limit)


class Intake(Struct):
    """Tracks one run's input. Until the intake is sealed, no copy has been chosen, and a later run may discard it."""

    id: str
    run_id: str
    began_at: str
    sealed: bool = False
    allow_removals: bool = False
    snapshots: dict[str, FeedSnapshot] = {}
    chosen_through: str = ""
    # The feeds that the intake read, and its folders and archives by path. They are cleared when it is sealed.
    feeds: list[str] = []
    containers: dict[str, Container] = {}
    reads: dict[str, FeedRead] = {}
    repositories: dict[str, RepositoryHistory] = {}
    has_problems: bool = False
    # The ids of earlier problems whose file or record has been read again.
    mended: list[str] = []
    # The ids of this intake's own problems whose record a newer copy has replaced.
    superseded: list[str] = []

    def include_shard(self, other: "Intake") -> None:
        """Adds what another process found as it read its share of the input."""
        self.feeds = sorted({*self.feeds, *other.feeds})
        self.repositories |= other.repositories
        self.has_problems |= other.has_problems
        self.mended += other.mended
        self.superseded += other.superseded
        for feed, snapshot in other.snapshots.items():
            self.snapshots.setdefault(feed, FeedSnapshot()).include(snapshot)
        for feed, read in other.reads.items():
            self.reads.setdefault(feed, FeedRead()).include(read)
        for path, container in other.containers.items():
            self.containers.setdefault(path, Container(container.feed)).include(container)


class TenantState(Struct):
    # True if a restore or a deletion has begun and not ended, so that the tables are incomplete.
    restoring: bool = False

    # Observations.
    revisions: int = 0
    observation_sum: str = EMPTY_SUM
    sources: dict[str, SourceState] = {}
    reader_version: int = 0
    intake: Intake | None = None
    # True if the feeds' coverage, or the unread input, has changed since the last publication.
    coverage_changed: bool = False
    # The next two fields are set while a backfill has not reached the present. The first is the time of its last day,
    # which any publication takes until an ordinary run changes a record. The tenant knows nothing of times after the
    # second.
    backfill_at: str = ""
    backfill_through: str = ""

    # The staged build: what it is built from, and a number that rises whenever it changes.
    linked_through: int = 0
    linked_policy: Policy = Policy()
    linked_rules: int = 0
    relink_all: bool = False
    building: bool = False
    build: int = 0

    # The gate: how far each check has passed, and which are failing.
    passed: dict[str, int] = {}
    failing: list[str] = []

    # What readers see.
    published_build: int = 0
    published_through: int = 0
    publications: int = 0
    linkset_sum: str = EMPTY_SUM
    tally: dict[str, int] = {}
    cache_writes: dict[str, int] = {}
    # The cursor of the linkset event up to which the cache is filled.
    cached_through: int = 0
    # True if the last run had a cache TTL, so that entries may be missing.
    entries_expire: bool = False

    # Events. Observation events are numbered as revisions are.
    linkset_events: int = 0
    finding_events: int = 0
    released: dict[str, int] = {}
    released_by_source: dict[str, int] = {}

    @property
    def digest(self) -> str:
        return digest_of(self.linkset_sum)

    def is_behind(self, revision: int) -> bool:
        """Tells whether the tenant has accepted input that a view at this revision lacks."""
        return revision < self.revisions or bool(self.intake and self.intake.sealed)


class FeedState(Struct):
    """Holds what is known of a feed's snapshots."""

    edition: str = ""
    whole_edition: str = ""
    # The number of removals in each run that an operator allowed to pass the 10% limit, by run id.
    allowed_removals: dict[str, int] = {}


class FeedCoverage(Struct):
    """Keeps what the tenant holds of a feed, and what it held before, so that the last read can be taken back."""

    holding: FeedHolding = FeedHolding()
    # The last run that read any of the feed's records, and the holding before that run.
    last_run: str = ""
    before_last_run: FeedHolding = FeedHolding()
    # Every ecosystem that the feed's records have ever named. Unreadable input of this feed may concern them all.
    ecosystems: list[str] = []
    # True if a run was taken back or a first read was broken. The live feed's cursor then does not tell what the
    # tenant holds.
    must_start_over: bool = False


class SettledProblems(Struct):
    """Lists the input problems that one run settled. They are opened again if the run is taken back."""

    ids: list[str] = []


class QuietRun(Struct):
    """Records a run that published nothing new, and the publication that was current when the run ended."""

    publication: int = 0
    at: str = ""


def load_document(store: Store, key: str, kind: type[Document]) -> Document:
    row = get_one(store, DOCUMENTS, key)
    return msgspec.json.decode(row.value, type=kind) if row else kind()


def load_documents(store: Store, prefix: str, kind: type[Document]) -> dict[str, Document]:
    """Returns the documents whose keys start with the prefix, by the rest of their keys."""
    rows = store.find(DOCUMENTS, *starting_with("key", prefix), order=["key"])
    return {row.key.removeprefix(prefix): msgspec.json.decode(row.value, type=kind) for row in rows}


@contextmanager
def editing_document(store: Store, key: str, kind: type[Document]) -> Iterator[Document]:
    """Yields the document inside a transaction, and saves any changes that the block makes to it."""
    with store.transaction():
        document = load_document(store, key, kind)
        before = canonical_json(document)
        yield document
        if (after := canonical_json(document)) != before:
            store.put(DOCUMENTS, [DocumentRow(key, after)])


STATE_KEY = "state"
FEED_PREFIX = "feed/"
COVERAGE_PREFIX = "coverage/"
REPOSITORY_PREFIX = "repository/"
# Each read of a repository is also logged under this prefix, followed by the feed, a tab and the time of the read.
REPOSITORY_LOG_PREFIX = "repository-log/"
SETTLED_PREFIX = "settled/"
QUIET_RUN_PREFIX = "run/"


def load_state(store: Store) -> TenantState:
    if row := get_one(store, DOCUMENTS, STATE_KEY):
        return msgspec.json.decode(row.value, type=TenantState)
    # A tenant that has revisions must have a state. Without it, the next run would number the revisions from 1 again.
    if highest_key(store, REVISIONS) and not get_one(store, DOCUMENTS, STATE_KEY):
        raise DamagedError("the tenant's state")
    return TenantState()


@contextmanager
def editing_state(store: Store) -> Iterator[TenantState]:
    """Yields the tenant's state inside a transaction, and saves any changes. The caller must hold the lease."""
    with editing_document(store, STATE_KEY, TenantState) as state:
        yield state


def added_counts(counts: Mapping[str, int], change: Mapping[str, int]) -> dict[str, int]:
    total = Counter(counts)
    total.update(change)
    return {label: count for label, count in total.items() if count}
