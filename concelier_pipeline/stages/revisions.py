"""Writing the revision log, and with each revision its event."""

from collections.abc import Collection
from typing import NamedTuple

from concelier_pipeline.model.digest import updated_sum
from concelier_pipeline.model.times import now
from concelier_pipeline.stages.announce import Announcer
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import SourceState, State
from concelier_pipeline.store.tables import REVISIONS, Change, RevisionRow


class Revision(NamedTuple):
    record: str
    # None for a removal.
    observation_id: str | None
    feed: str
    previous: RevisionRow | None


def last_revisions(store: Store, records: Collection[str]) -> dict[str, RevisionRow]:
    log = store.find(REVISIONS, OneOf("record", records))
    return {row.record: row for row in sorted(log, key=lambda row: row.cursor)}


def _row(revision: Revision, cursor: int, at: str, run_id: str) -> RevisionRow:
    record, own_id, feed, previous = revision
    if previous is None:
        return RevisionRow(cursor, record, 1, "created", own_id or "", None, at, run_id, feed)
    change: Change = "removed" if own_id is None else "restored" if previous.change == "removed" else "revised"
    own_id = own_id or previous.observation_id
    supersedes = previous.observation_id if previous.observation_id != own_id else None
    return RevisionRow(cursor, record, previous.number + 1, change, own_id, supersedes, at, run_id, feed)


class Scribe:
    def __init__(self, run: Run, run_id: str, report: Observed) -> None:
        self._store = run.store
        self._announcer = Announcer(run)
        self._run_id = run_id
        self._report = report

    def write(self, state: State, revisions: list[Revision]) -> None:
        """Inside the transaction that edits this state."""
        at = now()
        rows = [_row(one, cursor, at, self._run_id) for cursor, one in enumerate(revisions, state.revisions + 1)]
        self._store.add(REVISIONS, rows)
        self._announcer.record(rows)
        state.revisions += len(rows)
        state.observation_sum = updated_sum(
            state.observation_sum,
            added=(row.observation_id for row in rows if row.change != "removed"),
            removed=(row.supersedes or row.observation_id for row in rows if row.change in ("revised", "removed")),
        )
        report = self._report
        for row in rows:
            source = row.record.partition(":")[0]
            added, removed = row.change in ("created", "restored"), row.change == "removed"
            state.sources.setdefault(source, SourceState()).records += added - removed
            report.added += added
            report.removed += removed
            report.revised += row.change == "revised"
            report.changes_by_source[source] = report.changes_by_source.get(source, 0) + 1
