"""Tells a tenant's status: what it holds, what it rejected, and what waits to be built or sent."""

from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.operations.due_work import why_a_run_is_due
from concelier_pipeline.queries.delivery import DeliveryStatus, delivery_status
from concelier_pipeline.queries.feeds import FeedStatus, feed_statuses
from concelier_pipeline.queries.problems import open_problems, open_rejections_by_source, skipped_files
from concelier_pipeline.queries.repositories import unfinished_backfill
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.notify.outbox import DestinationStatus, destination_statuses
from concelier_pipeline.stages.reports import MOST_EXAMPLES, Report
from concelier_pipeline.store.epss import load_epss_state
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.state import SourceState, load_state
from concelier_pipeline.store.tables import PUBLICATIONS, SKIPPED, STAGED

# This is shown as the source of a file that is too broken to name its source. No real source's slug can look like it.
UNKNOWN_SOURCE = "(unknown)"


class SourceStatus(Report):
    source: str
    records: int
    last_arrival: str | None
    rejected: int


class ListedProblem(Report):
    name: str
    cause: str
    feed: str
    # When the problem was recorded. It is null for a skipped file.
    at: str | None


def _listed(problems: list[InputProblem]) -> list[ListedProblem]:
    return [ListedProblem(problem.name, problem.cause, problem.feed, problem.at) for problem in problems]


class Waiting(Report):
    why: str | None
    revisions: int
    staged_linksets: int
    events: int
    failing_checks: list[str]
    # How far an unfinished backfill has come, and how to continue it.
    backfill: str | None


class Status(Report):
    tenant: str
    digest: str
    linksets: int
    published_at: str | None
    sources: list[SourceStatus]
    rejections: list[ListedProblem]
    # Skipped files that may have taken the place of advisories, such as a saved API error.
    doubtful: list[ListedProblem]
    # The files that held no advisory when their feed was last read. `skipped` is empty unless it was asked for.
    skipped_count: int
    skipped: list[ListedProblem]
    waiting: Waiting
    feeds: list[FeedStatus]
    delivery: DeliveryStatus
    messages: list[DestinationStatus]
    # The day of the EPSS scores that the tenant holds.
    epss_date: str | None


def status_of(store: Store, settings: Settings, every_rejection: bool = False, with_skipped: bool = False) -> Status:
    state = load_state(store)
    last = get_one(store, PUBLICATIONS, state.publications)
    epss = load_epss_state(store)
    rejected = {source or UNKNOWN_SOURCE: count for source, count in open_rejections_by_source(store).items()}
    sources = dict.fromkeys(rejected, SourceState()) | state.sources
    most = None if every_rejection else MOST_EXAMPLES
    return Status(
        store.tenant,
        state.digest,
        state.tally.get("linksets", 0),
        last.at if last else None,
        [
            SourceStatus(name, source_state.records, source_state.last_arrival, rejected.get(name, 0))
            for name, source_state in sorted(sources.items())
        ],
        _listed(open_problems(store, "rejected", most)),
        _listed(open_problems(store, "skipped", most)),
        store.count(SKIPPED),
        _listed(skipped_files(store)) if with_skipped else [],
        Waiting(
            "a restore is unfinished"
            if state.restoring
            else why_a_run_is_due(state, settings.policy(store.tenant), epss),
            state.revisions - state.published_through,
            store.count(STAGED),
            state.revisions - state.released.get(OBSERVATION_UPDATED, 0),
            state.failing,
            unfinished_backfill(state, store.tenant),
        ),
        feed_statuses(store, settings),
        delivery_status(store, settings),
        destination_statuses(store, settings),
        epss.current.date if epss.current else None,
    )
