"""Lists the tables of a tenant's store. A change here is a new store format, and a new column needs a default."""

from typing import Any, Literal

from msgspec import Struct

from concelier_pipeline.model.event import FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED, Event
from concelier_pipeline.model.problems import ProblemKind
from concelier_pipeline.store.protocol import Table

Change = Literal["created", "revised", "removed", "restored"]
WatchAction = Literal["added", "changed", "removed", "undone"]

# All plain paths count as this one feed.
PATHS_FEED = "files"
# This name takes the place of a feed's name in a revision that a person made to undo a mistake. No feed can have this
# name.
TAKEN_BACK = "taken back"
# A problem is settled once a replay has read it, or its file has come again without the fault.
SETTLED, OPEN, DISMISSED = 0, 1, 2


class TableRow(Struct, frozen=True, gc=False):
    pass


class DocumentRow(TableRow, frozen=True):
    """Holds one small JSON value under a name, such as the tenant's state."""

    key: str
    value: bytes


class UpstreamRow(TableRow, frozen=True):
    """Holds an upstream record as compressed canonical JSON. The row is never changed or deleted."""

    id: str
    data: bytes


class ObservationRow(TableRow, frozen=True):
    id: str
    source: str
    advisory_id: str
    content_hash: str
    # These four columns describe the copy's first arrival, and never change.
    ingested_at: str
    feed: str
    origin: str
    run_id: str
    # The remaining columns are derived from the upstream record, and are derived again by a replay.
    reader_version: int
    status: str
    modified_at: str | None
    node: bytes
    derived: bytes
    # 1 if the record holds nothing but its ids and dates.
    stub: int = 0
    tags: tuple[str, ...] = ()


class RevisionRow(TableRow, frozen=True):
    """Records one change of which observation is current. The event with the same cursor announces the change."""

    cursor: int
    record: str
    number: int
    change: Change
    # For a removal, the observation that was removed.
    observation_id: str
    supersedes: str | None
    at: str
    run_id: str
    feed: str


class CarrierRow(TableRow, frozen=True):
    """Says that a feed has a record, and which copy it last brought. A record is removed once no feed has it."""

    key: str
    record: str
    feed: str
    observation_id: str
    # For plain paths: the file that the record came from or, if it came from several, the folder that holds them all.
    origin: str = ""
    # The run that brought this copy, the time, and the copy that the feed had before, if any. A take-back needs them.
    # They are empty if the record's first revision has the same facts, and in rows of an earlier release.
    run_id: str = ""
    at: str = ""
    earlier_id: str = ""


class RepositoryFileRow(TableRow, frozen=True):
    """Says that a file of a git repository holds a copy, as of the last commit that was read."""

    # The file, a tab, and the observation's id.
    key: str
    # The feed's name, a slash, and the path in the repository.
    file: str
    record: str
    observation_id: str


# An arrival with this status says that a repository's file no longer holds the copy.
DEPARTED = "departed"


class ArrivalRow(TableRow, frozen=True):
    """Holds a copy that has been read, and that waits for the run to choose among the record's copies."""

    key: str
    record: str
    feed: str
    # The release date of the KEV catalogue that the copy came in, if any.
    edition: str
    observation_id: str
    content_hash: str
    status: str
    modified_at: str | None
    # 1 if the record has aliases but no CVE, and so may link many records into one group.
    chains: int
    stub: int = 0
    # For plain paths, the file that the copy came from.
    origin: str = ""
    # Under `--source`, the source that the record would have had without that option.
    own_source: str = ""


class ProblemRow(TableRow, frozen=True):
    """Stores an `InputProblem` that a person or a later run has to deal with."""

    id: str
    file: str
    name: str
    cause: str
    # The record's source, if enough of the record was read to tell.
    source: str | None
    feed: str
    source_override: str | None
    at: str
    intake: str
    # OPEN, SETTLED or DISMISSED.
    open: int
    data: bytes
    kind: ProblemKind = "rejected"
    blocks_removals: int = 1
    # The ids of the records that the problem concerns, one on each line.
    records: str = ""
    # The `Clues`, as JSON.
    clues: str = "{}"


class SkippedRow(TableRow, frozen=True):
    """Names a file that held no advisory when its feed was last read."""

    # The feed, the intake and a hash of the name, with tabs between.
    key: str
    feed: str
    name: str
    cause: str


class QueueRow(TableRow, frozen=True):
    key: str


class LinksetRow(TableRow, frozen=True):
    # The folded advisory id.
    key: str
    advisory_id: str
    source: str
    content_hash: str
    created_at: str
    built_by: str
    published_at: str | None
    modified_at: str | None
    severity: float | None
    # The priority of the linkset's most serious conflict, or None if it has no conflict.
    spread: float | None
    # The labels under which the tenant's tally counts the linkset, one on each line.
    facets: str
    body: bytes
    # The size of the unpacked body in bytes. 0 if an earlier release built the linkset.
    size: int = 0
    # The words by which a text search finds the linkset. Empty if an earlier release built the linkset.
    words: str = ""
    # The encoded `MatchIndex`. None if an earlier release built the linkset.
    match_index: bytes | None = None
    tags: tuple[str, ...] = ()


class StagedRow(TableRow, frozen=True):
    """Holds a linkset that is built but not yet published."""

    key: str
    # Lower phases are published first.
    phase: int
    spread: float | None
    facets: str
    # The LinksetRow to publish; None removes the linkset.
    row: bytes | None
    # The content of the linkset's event. None if only a damaged row is repaired, which needs no event.
    change: bytes | None
    size: int = 0


class CacheRow(TableRow, frozen=True):
    # `{tenant}:{advisoryId}:{source}`
    key: str
    advisory_id: str
    source: str
    # The folded id, and the key of the linkset that it leads to.
    name: str
    linkset: str
    created_at: str
    document: bytes


class PublicationRow(TableRow, frozen=True):
    """Records a moment from which readers saw the observations up to `revision`, linked under `policy`."""

    number: int
    at: str
    run_id: str
    revision: int
    # The cursor of the last linkset event at that moment.
    linkset_events: int
    policy: bytes
    digest: str
    # The ecosystems that the tenant had records for, as JSON. Empty in a publication of an earlier release.
    coverage: str = ""


class SignatureRow(TableRow, frozen=True):
    digest: str
    observation_id: str
    cursor: int
    envelope: bytes


class EpssRow(TableRow, frozen=True):
    """Holds the scores of up to a hundred CVEs with neighbouring numbers. A row for each CVE would load too slowly."""

    # The day's hash, a tab, and the CVEs' id without its last two digits.
    key: str
    # The scores by CVE, as JSON.
    scores: bytes


class DecisionRow(TableRow, frozen=True):
    """Holds an entry in the log of decisions. The row is never changed or deleted."""

    number: int
    # The key that the linkset had when the entry was made.
    linkset: str
    at: str
    # 0 for a decision. For a withdrawal, the number of the decision.
    withdraws: int
    # A Decision or a Withdrawal, as JSON.
    body: bytes


class WatchRow(TableRow, frozen=True):
    """Holds a product's SBOM, as a person last gave it."""

    name: str
    # A number that rises with each change to any of the tenant's watches.
    version: int
    at: str
    product: str
    # 1 from the watch's removal until a run has closed its findings.
    removed: int
    sbom: bytes


class WatchLogRow(TableRow, frozen=True):
    """Holds one change that a person made to a watch, and the state after it. It is never changed or deleted."""

    # The watch, a tab, and the entry's number, counted from 1 for each watch.
    key: str
    at: str
    author: str
    action: WatchAction
    summary: str
    # The number of the entry that holds the SBOM in force. 0 if the watch is removed.
    sbom: int
    product: str
    # The name of that SBOM's file.
    file: str = ""
    # For an undo, the number of the entry that it reverts.
    undoes: int = 0
    # The `EarlierDocument` of each VEX document and judgment that the change touched, as JSON.
    documents: str = "[]"
    # The compressed SBOM, if the change brought one. Otherwise, and if it is lost, this is an empty document.
    data: bytes = b""

    @property
    def watch(self) -> str:
        return self.key.partition("\t")[0]

    @property
    def number(self) -> int:
        return int(self.key.partition("\t")[2])


class WatchUpdateRow(TableRow, frozen=True):
    """Says that a run matched a changed watch, or wrote finding events for a watch."""

    # The watch, a tab, and the number of the change or of the first event.
    key: str
    run_id: str
    at: str
    # The last entry of the watch's log that the run had read, or 0 in a row about events.
    change: int = 0
    # The cursors between which the events are. Other watches' events may be among them.
    first_event: int = 0
    last_event: int = 0


class JudgmentRow(TableRow, frozen=True):
    """Holds an entry in the log of judgments on watches: an uploaded VEX file, an accepted risk or a ruled-out flaw.

    The row is never changed or deleted. A later entry with the same watch, name and judgment supersedes it.
    """

    number: int
    watch: str
    name: str
    at: str
    author: str
    # The compressed VEX document. An empty document withdraws the earlier document with this name.
    data: bytes
    # The id of the judgment that `accept` or `rule-out` made, or 0 for an uploaded file. A judgment on several watches
    # has one entry for each watch.
    judgment: int = 0
    # The reason why the document was withdrawn.
    why: str = ""


class InventoryRow(TableRow, frozen=True):
    """Holds the components of a watch's SBOM, in a form that is quick to search."""

    watch: str
    components: int
    # The number of components that have no usable purl or CPE, or whose source package is not named.
    unidentified: int
    # The number of components that the last run could not check.
    unchecked: int
    # 1 if the last run found the watch damaged, and so could not update its findings.
    is_damaged: int
    # One line for each component, with a tab before and after each name by which it is found.
    names: str = ""
    # The compressed `InventoryItem` of each of those lines, as JSON Lines.
    items: bytes = b""


class MatchedWatchRow(TableRow, frozen=True):
    """Holds a watch as it was last matched. The tags are its packages' keys, and what its CPEs and VEX depend on."""

    name: str
    version: int
    # The earliest expiry of a VEX statement or decision that the watch's findings depend on. Empty if none expires.
    expires_at: str
    # A WatchSummary, as JSON.
    summary: bytes
    tags: tuple[str, ...] = ()


class WatchedPackageRow(TableRow, frozen=True):
    """Holds one package's findings, once for all watches that have the package. The tags are what they depend on."""

    key: str
    expires_at: str
    # 1 from a change to the package's findings until the watches that have the package are updated.
    untold: int
    # A WatchedPackage, as JSON.
    body: bytes
    tags: tuple[str, ...] = ()


class FindingRow(TableRow, frozen=True):
    # The part, a tab, and the flaw.
    key: str
    # The watch, a tab, and a hash of the purl without its qualifiers.
    part: str
    id: str
    since: str
    # A WatchedFinding, as JSON.
    body: bytes


DOCUMENTS = Table("documents", DocumentRow)
UPSTREAM = Table("upstream_records", UpstreamRow, compressed=("data",))
OBSERVATIONS = Table(
    "advisory_observations",
    ObservationRow,
    packed=("advisory_id", "content_hash", "feed", "origin", "run_id", "node", "tags"),
    compressed=("derived",),
)
REVISIONS = Table("revisions", RevisionRow, (("record",),))
CARRIERS = Table("carriers", CarrierRow, (("record",),), packed=("feed", "observation_id", "origin"))
REPOSITORY_FILES = Table("repository_files", RepositoryFileRow, (("file",), ("record",)))
ARRIVALS = Table("arrivals", ArrivalRow)
PROBLEMS = Table("rejections", ProblemRow, (("open", "file"),), compressed=("data",))
SKIPPED = Table("skipped_files", SkippedRow)
LINK_QUEUE = Table("link_queue", QueueRow)
STAGED = Table("staged_linksets", StagedRow, (("phase", "key"),))
LINKSETS = Table(
    "advisory_linksets",
    LinksetRow,
    tuple((column, "key") for column in ("published_at", "modified_at", "severity", "source", "spread")),
    packed=("content_hash", "created_at", "built_by", "facets", "words", "tags", "match_index"),
    compressed=("body",),
)
CACHE = Table(
    "advisory_linkset_cache",
    CacheRow,
    (("name",), ("linkset",)),
    packed=("advisory_id", "source", "created_at", "document"),
)
PUBLICATIONS = Table("publications", PublicationRow, (("at",), ("run_id",), ("revision",)))
SIGNATURES = Table("signatures", SignatureRow, (("observation_id",),))
EPSS = Table("epss_scores", EpssRow)
DECISIONS = Table("decisions", DecisionRow, (("linkset",),))
WATCHES = Table("watches", WatchRow, (("version",),), compressed=("sbom",))
WATCH_LOG = Table("watch_log", WatchLogRow, (("sbom",),), compressed=("data",))
WATCH_UPDATES = Table("watch_updates", WatchUpdateRow)
JUDGMENT_LOG = Table("vex_documents", JudgmentRow, (("watch",), ("judgment",)), compressed=("data",))
INVENTORIES = Table("inventories", InventoryRow, compressed=("items",))
MATCHED_WATCHES = Table("matched_watches", MatchedWatchRow, (("expires_at",),), packed=("summary", "tags"))
WATCHED_PACKAGES = Table("watched_packages", WatchedPackageRow, (("expires_at",), ("untold",)), packed=("body", "tags"))
FINDINGS = Table("findings", FindingRow, (("part",),))
_OF_EVENTS = ("event_id", "source", "advisory_id", "body")
EVENTS: dict[str, Table[Event]] = {
    OBSERVATION_UPDATED: Table("observation_events", Event, packed=_OF_EVENTS),
    LINKSET_UPDATED: Table("linkset_events", Event, (("subject",),), packed=_OF_EVENTS),
    FINDING_UPDATED: Table("finding_events", Event, packed=_OF_EVENTS),
}

TABLES: tuple[Table[Any], ...] = (
    DOCUMENTS,
    UPSTREAM,
    OBSERVATIONS,
    REVISIONS,
    CARRIERS,
    REPOSITORY_FILES,
    ARRIVALS,
    PROBLEMS,
    SKIPPED,
    LINK_QUEUE,
    STAGED,
    LINKSETS,
    CACHE,
    PUBLICATIONS,
    SIGNATURES,
    EPSS,
    DECISIONS,
    WATCHES,
    WATCH_LOG,
    WATCH_UPDATES,
    JUDGMENT_LOG,
    INVENTORIES,
    MATCHED_WATCHES,
    WATCHED_PACKAGES,
    FINDINGS,
    *EVENTS.values(),
)
