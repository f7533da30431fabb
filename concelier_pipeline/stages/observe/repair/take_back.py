"""Undoes what was read by mistake. Nothing is deleted: each record gets a revision, and so an event."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from concelier_pipeline.linking.current_copy import choose, choose_first
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import fold, is_advisory_id, record_key
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.observe.choose.revisions import Revision, append, draft, last_revisions
from concelier_pipeline.stages.observe.choose.stored_copies import (
    StoredCopy,
    ever_current,
    id_after,
    logs_of,
    standing_revisions,
    stored_copies,
)
from concelier_pipeline.stages.observe.remove.carriers import carrier_row
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store
from concelier_pipeline.store.state import editing_state, load_state
from concelier_pipeline.store.tables import CARRIERS, REVISIONS, TAKEN_BACK, CarrierRow, RevisionRow


class Undo(NamedTuple):
    revision: Revision
    # All the feeds that still carry the record after the undo.
    carriers: list[CarrierRow]

    @property
    def changes_the_copy(self) -> bool:
        """Tells whether the record's current copy changes. If not, only the record's carriers change."""
        _, copy, _, last = self.revision
        return copy != (id_after(last) if last else None)

    @property
    def effect(self) -> str:
        _, copy, _, last = self.revision
        return "removed" if not copy else "restored" if last and last.change == "removed" else "reverted"


def plan(store: Store, names: Sequence[str]) -> list[Undo]:
    """Returns the changes that would take back these records and runs.

    A name is a record's own id, `SOURCE:ID`, or a run's id. Raises NotFoundError if a name matches nothing.
    """
    by_name = {name: _undos_of_record(store, name) if is_advisory_id(name) else [] for name in map(str.strip, names)}
    runs = {name for name, found in by_name.items() if not found and is_advisory_id(name)}
    planned, undone = {}, set()
    touched = (store.select(table, ["record"], OneOf("run_id", runs)) for table in (REVISIONS, CARRIERS) if runs)
    for records in batched(sorted({record for rows in touched for (record,) in rows}), PAGE_SIZE):
        for undo, of_runs in _undos_of_runs(store, runs, records):
            planned[undo.revision.record] = undo
            undone |= of_runs
    for name, found in by_name.items():
        if not found and name not in undone:
            raise NotFoundError(
                f"{shortened(name, 300)!r} is no current record's own id, and no run whose changes still stand"
            )
        planned |= {undo.revision.record: undo for undo in found}
    if own := sorted(record for record in planned if record.startswith(record_key(OWN_SOURCE, ""))):
        raise UsageError(
            f"{own[0]} is a curator's record, and was not read from any input. "
            "Withdraw it with --withdraw on the command that made it, which records who did so and why."
        )
    return [planned[record] for record in sorted(planned)]


def _undos_of_record(store: Store, name: str) -> list[Undo]:
    nodes = View(store, load_state(store).revisions).tagged(
        [tags.name(fold(spelling)) for spelling in (name, name.partition(":")[2])]
    )
    records = sorted(node.record for node in nodes if fold(name) in (fold(node.advisory_id), fold(node.record)))
    if len(records) > 1:
        raise UsageError(f"several sources have a record {name}; name one of: {', '.join(records)}")
    return [Undo(Revision(key, None, TAKEN_BACK, last), []) for key, last in last_revisions(store, records).items()]


def _undos_of_runs(store: Store, runs: set[str], records: list[str]) -> Iterator[tuple[Undo, set[str]]]:
    """Yields what each record would be without these runs, and which of the runs had changed it."""
    logs, carriers = logs_of(store, records), defaultdict(list)
    for carrier in store.find(CARRIERS, OneOf("record", records)):
        carriers[carrier.record].append(carrier)
    ids = {row.observation_id for log in logs.values() for row in log}
    ids.update(
        copy for carried in carriers.values() for row in carried for copy in (row.observation_id, row.earlier_id)
    )
    stored = stored_copies(store, OneOf("id", ids))
    for record, log in logs.items():
        standing, mistakes = standing_revisions(log), list[RevisionRow]()
        while standing and standing[-1].run_id in runs:
            mistakes.insert(0, standing.pop())
        if not mistakes and any(row.run_id in runs for row in standing):
            # Another run has changed the record since.
            continue
        sound = [
            row for row in _carriers_before(runs, carriers[record]) if not _is_mistaken(row, runs, mistakes, stored)
        ]
        best = _copy_without_mistakes(mistakes, standing, sound, stored) if mistakes else id_after(log[-1])
        if mistakes and standing and (before := id_after(standing[-1])):
            # The feeds that carried the record before the mistake carry it again.
            feeds = {row.feed for row in mistakes if row.change == "removed"} or {standing[-1].feed}
            feeds -= {TAKEN_BACK, *(carrier.feed for carrier in sound)}
            sound += [carrier_row(feed, record, before) for feed in sorted(feeds)]
        undo = Undo(Revision(record, best, TAKEN_BACK, log[-1]), sound)
        if undo.changes_the_copy or set(sound) != set(carriers[record]):
            changes: list[RevisionRow | CarrierRow] = [*mistakes, *carriers[record]]
            yield undo, runs.intersection(row.run_id for row in changes)


def _carriers_before(runs: set[str], carriers: list[CarrierRow]) -> Iterator[CarrierRow]:
    """Yields the carriers as they were before these runs changed them."""
    for carrier in carriers:
        if carrier.run_id not in runs:
            yield carrier
        elif carrier.earlier_id:
            yield carrier_row(carrier.feed, carrier.record, carrier.earlier_id, carrier.origin)


def _is_mistaken(
    carrier: CarrierRow, runs: set[str], mistakes: list[RevisionRow], stored: Mapping[str, StoredCopy]
) -> bool:
    """Tells whether a carrier that names no run stems from these runs. A copy is sound if another feed has it too."""
    if carrier.run_id or not (copy := stored.get(carrier.observation_id)) or copy.run_id not in runs:
        return False
    chosen_from = {row.feed for row in mistakes if id_after(row) == copy.id}
    return not chosen_from or carrier.feed in chosen_from


def _copy_without_mistakes(
    mistakes: list[RevisionRow], standing: list[RevisionRow], sound: list[CarrierRow], stored: Mapping[str, StoredCopy]
) -> str | None:
    """Returns the id of the copy that would be current without the mistaken revisions.

    A copy that a feed has brought since the mistake lost to the mistaken copy. The feed will not bring that copy
    again, so it competes now.
    """
    before = stored.get(id_after(standing[-1]) or "") if standing else None
    known = [(carrier, stored[carrier.observation_id]) for carrier in sound if carrier.observation_id in stored]
    offers = [
        copy.from_feed(carrier.feed)
        for carrier, copy in known
        if not before or (carrier.at or copy.ingested_at) >= mistakes[0].at
    ]
    if not before:
        return choose_first(offers).observation_id if offers else None
    brought_before = {carrier.feed: carrier.earlier_id for carrier in sound}
    current = before.from_feed(standing[-1].feed)
    return choose(current, offers, brought_before, ever_current(standing)).observation_id if offers else before.id


def take_back(run: Run, names: Sequence[str], report: Observed) -> None:
    store = run.store
    for undos in batched(plan(store, names), PAGE_SIZE):
        revisions = [undo.revision for undo in undos if undo.changes_the_copy]
        with editing_state(store) as state:
            store.delete(CARRIERS, OneOf("record", [undo.revision.record for undo in undos]))
            store.put(CARRIERS, [carrier for undo in undos for carrier in undo.carriers])
            append(store, state, draft(store, run.settings, revisions, Stamp(now(), run.id)), report)
