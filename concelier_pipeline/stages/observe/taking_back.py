"""Undoing what was read by mistake. Nothing is deleted: each record gets a revision, and so an event."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import fold, is_advisory_id
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.snapshot.view import View, revisions_of
from concelier_pipeline.stages.observe.carriers import carrier_row
from concelier_pipeline.stages.observe.revisions import Revision, append, draft, last_revisions
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store, pages
from concelier_pipeline.store.state import editing_state, load_state
from concelier_pipeline.store.tables import CARRIERS, OBSERVATIONS, REVISIONS, TAKEN_BACK, CarrierRow, RevisionRow


class Undo(NamedTuple):
    revision: Revision
    # All the feeds that still have the record, once it is done.
    carriers: list[CarrierRow]

    @property
    def effect(self) -> str:
        _, copy, _, last = self.revision
        return "removed" if not copy else "restored" if last and last.change == "removed" else "reverted"


def plan(store: Store, names: Sequence[str]) -> list[Undo]:
    """A name is a record's own id, `SOURCE:ID`, or a run's id. Raises if any of them names nothing."""
    by_name = {name: _of_record(store, name) if is_advisory_id(name) else [] for name in map(str.strip, names)}
    runs = {name for name, found in by_name.items() if not found and is_advisory_id(name)}
    planned, undone = {}, set()
    for page in pages(store, REVISIONS, OneOf("run_id", runs)):
        for undo, of_runs in _of_runs(store, runs, {row.record for row in page}):
            planned[undo.revision.record] = undo
            undone |= of_runs
    for name, found in by_name.items():
        if not found and name not in undone:
            raise NotFoundError(f"{name[:300]!r} is no current record's own id, and no run whose changes still stand")
        planned |= {undo.revision.record: undo for undo in found}
    return [planned[record] for record in sorted(planned)]


def _of_record(store: Store, name: str) -> list[Undo]:
    nodes = View(store, load_state(store).revisions).tagged(
        [tags.name(fold(one)) for one in (name, name.partition(":")[2])]
    )
    records = sorted(node.record for node in nodes if fold(name) in (fold(node.advisory_id), fold(node.record)))
    if len(records) > 1:
        raise UsageError(f"several sources have a record {name}; name one of: {', '.join(records)}")
    return [Undo(Revision(key, None, TAKEN_BACK, last), []) for key, last in last_revisions(store, records).items()]


def _of_runs(store: Store, runs: set[str], records: set[str]) -> Iterator[tuple[Undo, set[str]]]:
    """Each record becomes what it would be without these runs. Gives also which of them had changed it."""
    logs, carriers = _logs(store, records), defaultdict(list)
    for carrier in store.find(CARRIERS, OneOf("record", records)):
        carriers[carrier.record].append(carrier)
    ids = {row.observation_id for log in logs.values() for row in log}
    ids.update(one.observation_id for carried in carriers.values() for one in carried)
    columns = ("id", "run_id", "stub", "modified_at")
    stored = {row[0]: _Stored(*row[1:]) for row in store.select(OBSERVATIONS, columns, OneOf("id", ids))}
    for record, log in logs.items():
        standing, mistakes = _standing(log), []
        while standing and standing[-1].run_id in runs:
            mistakes.append(standing.pop())
        if not mistakes:
            continue
        before = _copy_after(standing[-1]) if standing else None
        wrong = {_copy_after(row) for row in mistakes}
        # A copy that a mistaken run brought first is sound only if another feed has it too.
        blamed = {(row.feed, row.observation_id) for row in mistakes}
        # What a feed brought meanwhile lost to the mistake, and the feed will not bring it again.
        sound = [
            one
            for one in carriers[record]
            if (one.feed, one.observation_id) not in blamed
            and (one.observation_id in wrong or stored[one.observation_id].first_run not in runs)
        ]
        copies = [*filter(None, [before]), *sorted(one.observation_id for one in sound)]
        best = max(copies, key=lambda copy: stored[copy].recency, default=None)
        if best != _copy_after(log[-1]):
            # The feeds that had it before the mistake have it again.
            feeds = {row.feed for row in mistakes if row.change == "removed"} or {row.feed for row in standing[-1:]}
            feeds -= {TAKEN_BACK, *(one.feed for one in sound)}
            again = [carrier_row(feed, record, before) for feed in sorted(feeds)] if before else []
            yield Undo(Revision(record, best, TAKEN_BACK, log[-1]), sound + again), {row.run_id for row in mistakes}


class _Stored(NamedTuple):
    first_run: str
    stub: int
    modified_at: str | None

    @property
    def recency(self) -> tuple[bool, str]:
        return not self.stub, self.modified_at or ""


def _logs(store: Store, records: set[str]) -> dict[str, list[RevisionRow]]:
    """By record, its revisions in order."""
    logs = defaultdict(list)
    for row in revisions_of(store, records):
        logs[row.record].append(row)
    return logs


def _copy_after(row: RevisionRow) -> str | None:
    return None if row.change == "removed" else row.observation_id


def _standing(log: list[RevisionRow]) -> list[RevisionRow]:
    """One record's log, without what has been taken back already."""
    standing: list[RevisionRow] = []
    for row in log:
        copy = _copy_after(row)
        if row.feed == TAKEN_BACK and (same := [at for at, one in enumerate(standing) if _copy_after(one) == copy]):
            del standing[same[-1] + 1 :]
        else:
            standing.append(row)
    return standing


def take_back(run: Run, names: Sequence[str], report: Observed) -> None:
    store = run.store
    for undos in batched(plan(store, names), PAGE_SIZE):
        revisions = [undo.revision for undo in undos]
        with editing_state(store) as state:
            store.delete(CARRIERS, OneOf("record", [revision.record for revision in revisions]))
            store.put(CARRIERS, [carrier for undo in undos for carrier in undo.carriers])
            append(store, state, draft(store, run.settings, revisions, Stamp(now(), run.id)), report)


def taken_back_copies(store: Store, records: Sequence[str]) -> set[str]:
    """However late their dates, they become current again only by arriving again."""
    undone = store.select(REVISIONS, ["record"], OneOf("record", records), OneOf("feed", [TAKEN_BACK]))
    logs = _logs(store, {record for (record,) in undone})
    return {copy for log in logs.values() for copy in _taken_back(log)}


def _taken_back(log: list[RevisionRow]) -> set[str]:
    """Of one record: each copy that a take-back replaced, or passed over on its way to an earlier one."""
    standing = {row.observation_id for row in _standing(log)}
    replaced = {
        row.supersedes or row.observation_id for row in log if row.feed == TAKEN_BACK and row.change != "restored"
    }
    return (replaced | {row.observation_id for row in log if row.observation_id not in standing}) - {
        _copy_after(log[-1])
    }
