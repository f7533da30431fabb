"""Applies feed snapshots. A record is removed only when a complete snapshot of its feed no longer has it."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from concelier_pipeline.feeds.live.record_files import UnreadRecords, record_in_file
from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.problems import InputProblem, emptied_file
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.stages.observe.choose.revisions import Revision, append, draft, last_revisions
from concelier_pipeline.stages.observe.problems.lifecycle import problems_of_intake, record_problems, settle
from concelier_pipeline.stages.observe.problems.skipped import skipped_by_intake
from concelier_pipeline.stages.observe.read.rows import ReadContext, arrival_key, problem_row
from concelier_pipeline.stages.observe.remove.carriers import carrier_prefix
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import OneOf, Store, pages, starting_with
from concelier_pipeline.store.state import FEED_PREFIX, FeedState, Intake, editing_document, editing_state
from concelier_pipeline.store.tables import ARRIVALS, CARRIERS, OBSERVATIONS, OPEN, PATHS_FEED, PROBLEMS, CarrierRow

# A snapshot that lost more than this is more likely a broken download than a clean-up upstream.
MOST_REMOVED_PERCENT = 10
_MOST_NAMED = 3


def apply_snapshot(run: Run, intake: Intake, feed: str, report: Observed) -> None:
    store, snapshot = run.store, intake.snapshots[feed]
    with editing_document(store, FEED_PREFIX + feed, FeedState) as known:
        known.edition = max(known.edition, snapshot.edition)
        known.whole_edition = snapshot.last_whole_edition
    if snapshot.outdated:
        report.warnings.insert(
            0, f"{feed}: this catalogue is older than the last one, so it revises and removes nothing"
        )
        return
    problems = problems_of_intake(store, intake, feed)
    unread, skipped = UnreadRecords(problems), skipped_by_intake(store, intake, feed)
    blockers = {problem.name for problem in problems if problem.blocks_removals}
    lacking = removals = 0
    other_carriers: Counter[str] = Counter()
    for absent, orphans, other_feeds in _absent(store, intake, feed, unread):
        lacking += len(absent)
        removals += len(orphans)
        other_carriers.update(other_feeds)
        blockers.update(_report_emptied_files(store, intake, feed, absent, skipped))
    too_many = 100 * removals > MOST_REMOVED_PERCENT * snapshot.carried_before
    loss = f"{removals:,} of the feed's {snapshot.carried_before:,} records"
    held = None
    if snapshot.whole_edition < snapshot.edition:
        held = f"the catalogue is incomplete, so nothing was removed; it lacks {loss}"
    elif blockers and removals:
        names = ", ".join(sorted(blockers)[:_MOST_NAMED]) + " and more" * (len(blockers) > _MOST_NAMED)
        held = f"the snapshot has unreadable or emptied files, so nothing was removed; it lacks {loss}. See {names}"
    elif too_many and not intake.allow_removals:
        held = (
            f"the snapshot would remove {loss}, over {MOST_REMOVED_PERCENT}%, so nothing was removed. "
            "If they are really gone, run again with --allow-removals"
        )
    record_hold(store, intake, feed, held, too_many and not intake.allow_removals)
    if too_many and not held:
        with editing_document(store, FEED_PREFIX + feed, FeedState) as known:
            known.allowed_removals.setdefault(intake.run_id, removals)
    if held:
        report.held[feed] = held
    if held or blockers or not lacking:
        return
    if other_carriers:
        others = ", ".join(
            "plain runs on other paths" if name == PATHS_FEED else name for name in sorted(other_carriers)
        )
        report.warned += 1
        report.warnings.insert(
            0,
            f"{feed}: records that it no longer has stay current: {lacking - removals:,}. They also came from {others}",
        )
    for absent, orphans, _ in _absent(store, intake, feed, unread):
        with editing_state(store) as state:
            store.delete(CARRIERS, OneOf("key", [carrier.key for carrier in absent]))
            last = last_revisions(store, orphans)
            revisions = [Revision(record, None, feed, last[record]) for record in orphans]
            append(store, state, draft(store, run.settings, revisions, Stamp(now(), intake.run_id)), report)


def record_hold(store: Store, intake: Intake, feed: str, cause: str | None, lacks_much: bool) -> None:
    """Settles the feed's earlier holds, and opens a problem if this snapshot's removals are held back.

    A snapshot that lacks much of its feed may be a broken download, and so may lack new records too.
    """
    context = ReadContext(intake.id, intake.run_id, feed, None)
    problem = InputProblem("held", cause or "", feed, blocks_removals=lacks_much)
    rows = [replace(problem_row(context, "", intake.began_at, problem), intake="")] if cause else []
    with editing_state(store) as state:
        earlier = OneOf("open", [OPEN]), OneOf("feed", [feed]), OneOf("kind", ["held"])
        holds = [problem_id for (problem_id,) in store.select(PROBLEMS, ["id"], *earlier)]
        state.coverage_changed |= bool(rows or holds)
        settle(store, intake.run_id, holds)
        store.put(PROBLEMS, rows)


def _report_emptied_files(
    store: Store, intake: Intake, feed: str, absent: list[CarrierRow], skipped: list[tuple[str, str]]
) -> list[str]:
    """Opens a problem for each skipped file that an absent record came in, and returns their names.

    For example, a server's error page that was saved over a record's file must not count as a removal.
    """
    copies = OneOf("id", [carrier.observation_id for carrier in absent] if skipped else [])
    origins = {base_name(origin) for (origin,) in store.select(OBSERVATIONS, ["origin"], copies)}
    context = ReadContext(intake.id, intake.run_id, feed, None)
    problems = (emptied_file(name, cause) for name, cause in skipped if base_name(name) in origins)
    rows = [problem_row(context, problem.name, intake.began_at, problem) for problem in problems]
    if rows:
        with editing_state(store) as state:
            record_problems(store, intake, rows)
            state.coverage_changed = True
    return [row.name for row in rows]


def _without_unread(store: Store, absent: list[CarrierRow], unread: UnreadRecords) -> list[CarrierRow]:
    """Leaves out the records that the feed still has, but could not read. They are matched by id and by file name."""
    copies = OneOf("id", [carrier.observation_id for carrier in absent] if unread else [])
    kept = {
        copy
        for copy, advisory_id, origin in store.select(OBSERVATIONS, ("id", "advisory_id", "origin"), copies)
        if unread.has(advisory_id) or unread.has(record_in_file(origin))
    }
    return [carrier for carrier in absent if carrier.observation_id not in kept]


def _absent(
    store: Store, intake: Intake, feed: str, unread: UnreadRecords
) -> Iterator[tuple[list[CarrierRow], list[str], set[str]]]:
    """Yields three things for each page of the feed's carriers.

    They are the carriers whose record this snapshot lacks, the absent records that no other feed carries, and the
    other feeds that carry the remaining absent records.
    """
    snapshot = intake.snapshots[feed]
    editions = {"", snapshot.edition}
    for page in pages(store, CARRIERS, *starting_with("key", carrier_prefix(feed))):
        keys = [arrival_key(intake.id, c.record, feed, edition, c.observation_id) for c in page for edition in editions]
        arrived = {record for (record,) in store.select(ARRIVALS, ["record"], OneOf("key", keys))}
        if absent := _without_unread(store, [carrier for carrier in page if carrier.record not in arrived], unread):
            records = [carrier.record for carrier in absent]
            others = [other for other in store.find(CARRIERS, OneOf("record", records)) if other.feed != feed]
            elsewhere = {other.record for other in others}
            yield absent, [record for record in records if record not in elsewhere], {other.feed for other in others}
