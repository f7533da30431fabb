"""Runs a backfill. Each day goes through the ordinary stages, and only its date is unusual."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from msgspec import field

from concelier_pipeline.feeds.git.history import UnreadHistory
from concelier_pipeline.feeds.live.download_folder import FeedFolder
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.feeds.live.spec import FeedSpec, listed_feeds
from concelier_pipeline.model.backfill import is_backfilled
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.progress import lock_with_notice, report_progress, sending_progress_to
from concelier_pipeline.model.times import format_time, now
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.queries.repositories import repositories
from concelier_pipeline.stages.backfill.choice import chosen_repositories, remember_repositories
from concelier_pipeline.stages.backfill.days import Day, commits_in_order, days_of, first_unread
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.fetch.repositories import fetch_repository, unread_history
from concelier_pipeline.stages.findings.stage import update_findings
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.choose.current_copies import finish_intake
from concelier_pipeline.stages.observe.read.intake import (
    backfill_intake,
    begin_intake,
    read_delivery,
    repository_batch,
    repository_context,
    seal_intake,
)
from concelier_pipeline.stages.observe.read.repositories import RepositoryPart, parts_to_read, read_parts
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.reports import Observed, Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import Store, get_one, starting_with
from concelier_pipeline.store.state import QUIET_RUN_PREFIX, Intake, editing_document, editing_state, load_state
from concelier_pipeline.store.tables import DOCUMENTS, PUBLICATIONS, PublicationRow


class BackfillRequest(NamedTuple):
    # The repositories that were named, by feed. Those that the tenant lists or has begun are read too.
    repositories: dict[str, FeedSpec]
    # The last day to read, as YYYY-MM-DD. With None, the backfill reads every commit.
    until: str | None = None
    # Once ordinary runs have published, pass over the repositories that are feeds, and do not refuse.
    yields_to_feeds: bool = False


class RepositoryReport(Report):
    # The number of commits that this backfill read.
    commits: int = 0
    # The first and the last day of all that the tenant has read of the repository.
    first_day: str | None = None
    last_day: str | None = None
    commit: str | None = None


class Backfilled(Report):
    # The days that this backfill published, and the first and last of them.
    days: int = 0
    first_day: str | None = None
    last_day: str | None = None
    repositories: dict[str, RepositoryReport] = {}
    # True if the repositories are now the tenant's feeds.
    reached_present: bool = False
    notices: list[str] = []
    observed: Observed = field(default_factory=Observed)


class RewritesThePastError(ConcelierError):
    def __init__(self, cause: str, is_feed: bool, tenant: str) -> None:
        otherwise = f" Or let `concelier run --tenant {tenant}` read them under today's date." if is_feed else ""
        super().__init__(
            f"{cause}, and a backfill never rewrites a past that readers have seen. Nothing was changed. "
            f"Backfill all the repositories into a new tenant, with --tenant NAME.{otherwise}"
        )


def backfill(run: Run, request: BackfillRequest) -> Backfilled:
    store, settings, tenant = run.store, run.settings, run.store.tenant
    with run.lease():
        specs = chosen_repositories(settings, tenant, request.repositories, repositories(store))
        report = Backfilled(observed=observe(run))
        if load_state(store).backfill_at:
            # A backfill may have been killed after it had read a day, and before it had published that day.
            link_and_publish(run)
        last = _last_publication(store)
        histories = [_fetched(run, spec) for spec in specs]
        for history in histories:
            report.notices += [
                f"{history.feed}: {line}" for line in (history.notice, *history.doubts_about_dates) if line
            ]
        if request.yields_to_feeds and last and not is_backfilled(last.run_id):
            histories = [history for history in histories if history.feed not in listed_feeds(settings, tenant)]
        for history in histories:
            _refuse_to_rewrite(run, history, last, request.until)
        published_at = last.at if last else ""
        commits = commits_in_order(histories, request.until, published_at)
        remember_repositories(settings, tenant, specs, as_feeds=False)
        _forget_empty_publications(store)
        _publish_days(run, days_of(commits, histories, published_at), histories, request.until, report)
        report.reached_present = not request.until or request.until >= now()[:10]
        _conclude(run, histories, request.until, report)
        if report.reached_present:
            remember_repositories(settings, tenant, specs, as_feeds=True)
    return report


def _fetched(run: Run, spec: FeedSpec) -> UnreadHistory:
    """Fetches a repository. Any failure stops the backfill, since the others' days cannot be published without it."""
    folder = FeedFolder(run.settings.home, run.store.tenant, spec.name)
    try:
        with lock_with_notice(folder.fetching, run.settings.lease_wait_seconds, f"another fetch of {spec.name}"):
            history = unread_history(run.store, folder, fetch_repository(spec, folder))
    except (FeedError, TimeoutError) as error:
        raise ConcelierError(f"{spec.argument}: {error}. Nothing was published.") from None
    if not history.known.commit and not history.has_advisories():
        raise ConcelierError(f"{spec.argument}: the repository holds no advisory. Nothing was published.")
    return history


def _last_publication(store: Store) -> PublicationRow | None:
    """Returns None for a tenant that has never held a record, whatever its runs have published."""
    state = load_state(store)
    return get_one(store, PUBLICATIONS, state.publications) if state.revisions else None


def _refuse_to_rewrite(run: Run, history: UnreadHistory, last: PublicationRow | None, until: str | None) -> None:
    """Raises RewritesThePastError unless the repository's unread commits follow what is published."""
    state, tenant, feed = load_state(run.store), run.store.tenant, history.feed
    is_feed = feed in listed_feeds(run.settings, tenant)
    if history.known.commit and history.known.folder != history.tip.folder:
        cause = f"the earlier days of {feed} were read from {history.known.folder or 'all of the repository'}"
        raise RewritesThePastError(f"{cause}, which is another folder", is_feed, tenant)
    if not (first := first_unread(history, last.at if last else "")):
        return
    has_ordinary_runs = state.is_behind(state.published_through) or (last and not is_backfilled(last.run_id))
    if has_ordinary_runs and not (history.known.commit and until and first.at[:10] > until):
        raise RewritesThePastError(f"ordinary runs have already written to tenant {tenant!r}", is_feed, tenant)
    if last and not has_ordinary_runs and first.at[:10] < last.at[:10]:
        cause = f"{feed} has unread commits from {first.at[:10]}, but tenant {tenant!r} is published up to "
        raise RewritesThePastError(cause + last.at[:10], is_feed, tenant)


def _forget_empty_publications(store: Store) -> None:
    """Lets a backfill fill a tenant that was run with no input. Those runs are dated after all that it will write."""
    with editing_state(store) as state:
        if state.publications and not state.revisions and not repositories(store):
            store.delete(PUBLICATIONS)
            store.delete(DOCUMENTS, *starting_with("key", QUIET_RUN_PREFIX))
            state.publications = 0


def _publish_days(
    run: Run, days: Iterator[Day], histories: list[UnreadHistory], until: str | None, report: Backfilled
) -> None:
    dates = sorted({at[:10] for history in histories for _, at in history.commits if not until or at[:10] <= until})
    position = {date: number for number, date in enumerate(dates, 1)}
    waiting: dict[str, tuple[Intake, Day]] = {}

    def parts() -> Iterator[RepositoryPart]:
        for day in days:
            intake = backfill_intake(day.at)
            waiting[intake.id] = intake, day
            for feed, changes in sorted(day.changes.items()):
                yield from parts_to_read(repository_context(intake, feed), changes)

    # The workers read the files of later days while this process links the current day.
    for intake_id, reads_of_day in groupby(read_parts(run, parts()), key=lambda result: result[0].intake):
        intake, day = waiting.pop(intake_id)
        date = day.at[:10]
        report_progress(f"Backfilling {date}", position.get(date, 0), len(dates))
        with sending_progress_to(None):
            begin_intake(run, prepared=intake)
            for feed, reads in groupby(reads_of_day, key=lambda result: result[0].feed):
                batch = repository_batch(day.changes[feed], (read for _, read in reads))
                read_delivery(run, intake, batch, report.observed)
                report.repositories.setdefault(feed, RepositoryReport()).commits += day.changes[feed].commits
            seal_intake(run, intake, report.observed)
            finish_intake(run, report.observed)
            link_and_publish(run)
        report.days += date != report.last_day
        report.first_day, report.last_day = report.first_day or date, date


def _conclude(run: Run, histories: list[UnreadHistory], until: str | None, report: Backfilled) -> None:
    """Runs the later stages once for all of the days, and says how far each repository has been read."""
    store = run.store
    if load_state(store).publications:
        link_and_publish(run)
        with editing_state(store) as state:
            if report.reached_present:
                state.backfill_at = state.backfill_through = ""
            elif state.backfill_through and until:
                end_of_day = datetime.fromisoformat(until) + timedelta(days=1)
                state.backfill_through = max(state.backfill_through, format_time(end_of_day))
        for history in histories:
            fresh_at = now() if report.reached_present and not history.is_behind else state.backfill_through
            with editing_document(store, FETCH_PREFIX + history.feed, FetchState) as fetched:
                if fresh_at:
                    fetched.last_attempt, fetched.last_success, fetched.last_error = now(), fresh_at, None
        fill_cache(run)
        update_findings(run)
        emit(run)
    for feed, known in repositories(run.store).items():
        read = report.repositories.setdefault(feed, RepositoryReport())
        read.first_day, read.last_day, read.commit = (
            known.began_at[:10] or None,
            known.last_commit_at[:10],
            known.commit,
        )
