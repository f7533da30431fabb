"""Writes the revision log, and the event of each revision."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.backfill import is_backfilled
from concelier_pipeline.model.digest import EMPTY_SUM, combined, updated_sum
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.snapshot.view import revisions_of
from concelier_pipeline.stages.observe.choose.events import ObservationEvents, observation_events
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import SourceState, TenantState
from concelier_pipeline.store.tables import REVISIONS, Change, RevisionRow


class Revision(NamedTuple):
    record: str
    # None for a removal.
    observation_id: str | None
    feed: str
    previous: RevisionRow | None


def last_revisions(store: Store, records: Collection[str]) -> dict[str, RevisionRow]:
    return {row.record: row for row in revisions_of(store, records)}


def _row(revision: Revision, cursor: int, at: str, run_id: str) -> RevisionRow:
    record, observation_id, feed, previous = revision
    if previous is None:
        return RevisionRow(cursor, record, 1, "created", observation_id or "", None, at, run_id, feed)
    change: Change = "removed" if observation_id is None else "restored" if previous.change == "removed" else "revised"
    observation_id = observation_id or previous.observation_id
    supersedes = previous.observation_id if previous.observation_id != observation_id else None
    return RevisionRow(cursor, record, previous.number + 1, change, observation_id, supersedes, at, run_id, feed)


class Draft(NamedTuple):
    """Holds revisions and their events, numbered from 1.

    A worker can make a draft, but only the writing process knows where the log ends, and so the final cursors.
    """

    rows: list[RevisionRow]
    announcements: ObservationEvents
    observation_sum: str


def draft(store: Store, settings: Settings, revisions: list[Revision], stamp: Stamp) -> Draft:
    rows = [_row(revision, cursor, *stamp) for cursor, revision in enumerate(revisions, 1)]
    added = (row.observation_id for row in rows if row.change != "removed")
    gone = (row.supersedes or row.observation_id for row in rows if row.change in ("revised", "removed"))
    return Draft(rows, observation_events(store, settings, rows), updated_sum(EMPTY_SUM, added, gone))


def append(store: Store, state: TenantState, drafted: Draft, report: Observed) -> None:
    """Appends a draft to the logs, and updates the totals. Call it inside the transaction that edits `state`."""
    store.add(REVISIONS, [replace(row, cursor=row.cursor + state.revisions) for row in drafted.rows])
    drafted.announcements.shifted(state.revisions).record(store)
    state.revisions += len(drafted.rows)
    if drafted.rows and not is_backfilled(drafted.rows[0].run_id):
        state.backfill_at = ""
    state.observation_sum = combined(state.observation_sum, drafted.observation_sum)
    for (source, change), count in Counter((row.record.partition(":")[0], row.change) for row in drafted.rows).items():
        added, removed = count * (change in ("created", "restored")), count * (change == "removed")
        state.sources.setdefault(source, SourceState()).records += added - removed
        report.added += added
        report.removed += removed
        report.revised += count * (change == "revised")
        report.changes_by_source[source] = report.changes_by_source.get(source, 0) + count
