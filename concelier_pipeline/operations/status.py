"""How a tenant stands: what it holds, what it refused, and what waits to be built or sent."""

from collections import Counter

from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.operations.due_work import why_a_run_is_due
from concelier_pipeline.queries.delivery import DeliveryStatus, delivery_status
from concelier_pipeline.queries.feeds import FeedStatus, feed_statuses
from concelier_pipeline.queries.unread import Rejected, Skipped, open_rejections, skipped_files
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.reports import MOST_EXAMPLES, Report
from concelier_pipeline.store.epss import load_epss_state
from concelier_pipeline.store.protocol import OneOf, Store, get_one
from concelier_pipeline.store.state import SourceState, load_state
from concelier_pipeline.store.tables import OPEN, PUBLICATIONS, REJECTIONS, SKIPPED, STAGED

# Stands for the source of a file too broken to name its own. No slug can look like it.
UNKNOWN_SOURCE = "(unknown)"


class SourceStatus(Report):
    source: str
    records: int
    last_arrival: str | None
    rejected: int


class Waiting(Report):
    why: str | None
    revisions: int
    staged_linksets: int
    events: int
    failing_checks: list[str]


class Status(Report):
    tenant: str
    digest: str
    linksets: int
    published_at: str | None
    sources: list[SourceStatus]
    rejections: list[Rejected]
    # Files that held no advisory when their feed was last read. The list is empty unless it was asked for.
    skipped_count: int
    skipped: list[Skipped]
    waiting: Waiting
    feeds: list[FeedStatus]
    delivery: DeliveryStatus
    # The day of the EPSS scores that it holds.
    epss_date: str | None


def status_of(store: Store, settings: Settings, every_rejection: bool = False, with_skipped: bool = False) -> Status:
    state = load_state(store)
    last = get_one(store, PUBLICATIONS, state.publications)
    epss = load_epss_state(store)
    unsettled = OneOf("open", [OPEN])
    rejected = Counter(source or UNKNOWN_SOURCE for (source,) in store.select(REJECTIONS, ["source"], unsettled))
    sources = dict.fromkeys(rejected, SourceState()) | state.sources
    return Status(
        store.tenant,
        state.digest,
        state.tally.get("linksets", 0),
        last.at if last else None,
        [SourceStatus(name, one.records, one.last_arrival, rejected[name]) for name, one in sorted(sources.items())],
        open_rejections(store, None if every_rejection else MOST_EXAMPLES),
        store.count(SKIPPED),
        skipped_files(store) if with_skipped else [],
        Waiting(
            "a restore is unfinished"
            if state.restoring
            else why_a_run_is_due(state, settings.policy(store.tenant), epss),
            state.revisions - state.published_through,
            store.count(STAGED),
            state.revisions - state.released.get(OBSERVATION_UPDATED, 0),
            state.failing,
        ),
        feed_statuses(store, settings),
        delivery_status(store, settings),
        epss.current.date if epss.current else None,
    )
