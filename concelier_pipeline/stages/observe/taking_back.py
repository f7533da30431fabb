"""Undoing what was read by mistake. Nothing is deleted: each record gets a revision, and so an event."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import fold, is_advisory_id
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.observe.revisions import Revision, append, draft, last_revisions
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store, pages
from concelier_pipeline.store.state import editing_state, load_state
from concelier_pipeline.store.tables import CARRIERS, REVISIONS, TAKEN_BACK


def planned_revisions(store: Store, names: Sequence[str]) -> list[Revision]:
    """A name is a record's own id, `SOURCE:ID`, or a run's id. Raises if any of them names nothing."""
    planned: dict[str, Revision] = {}
    for name in map(str.strip, names):
        if not is_advisory_id(name) or not (found := _of_record(store, name) or list(_of_run(store, name))):
            raise NotFoundError(f"{name[:300]!r} is no current record's own id, and no run whose records are current")
        planned |= {revision.record: revision for revision in found}
    return [planned[record] for record in sorted(planned)]


def _of_record(store: Store, name: str) -> list[Revision]:
    nodes = View(store, load_state(store).revisions).tagged(
        [tags.name(fold(one)) for one in (name, name.partition(":")[2])]
    )
    records = sorted(node.record for node in nodes if fold(name) in (fold(node.advisory_id), fold(node.record)))
    if len(records) > 1:
        raise UsageError(f"several sources have a record {name}; name one of: {', '.join(records)}")
    return [Revision(record, None, TAKEN_BACK, last) for record, last in last_revisions(store, records).items()]


def _of_run(store: Store, run_id: str) -> Iterator[Revision]:
    """What it added goes, and what it revised goes back to the copy before. What has changed since is left alone."""
    for page in pages(store, REVISIONS, OneOf("run_id", [run_id])):
        last = last_revisions(store, {row.record for row in page})
        for row in (row for row in page if row == last[row.record] and row.change != "removed"):
            yield Revision(row.record, row.supersedes if row.change == "revised" else None, TAKEN_BACK, row)


def take_back(run: Run, names: Sequence[str], report: Observed) -> None:
    store = run.store
    for revisions in batched(planned_revisions(store, names), PAGE_SIZE):
        with editing_state(store) as state:
            _mend_carriers(store, {one.record: one for one in revisions})
            append(store, state, draft(store, run.settings, revisions, Stamp(now(), run.id)), report)


def _mend_carriers(store: Store, revisions: dict[str, Revision]) -> None:
    """A feed that has only ever brought the mistaken copy no longer keeps the record current."""
    log = store.select(REVISIONS, ("record", "observation_id", "feed"), OneOf("record", revisions))
    brought_earlier = {(record, feed) for record, copy, feed in log if copy == revisions[record].observation_id}
    gone, restored = [], []
    for carrier in store.find(CARRIERS, OneOf("record", revisions)):
        _, earlier, _, mistake = revisions[carrier.record]
        if earlier and (carrier.record, carrier.feed) in brought_earlier:
            restored.append(replace(carrier, observation_id=earlier))
        elif not earlier or (mistake and carrier.observation_id == mistake.observation_id):
            gone.append(carrier.key)
    store.delete(CARRIERS, OneOf("key", gone))
    store.put(CARRIERS, restored)


def taken_back_copies(store: Store, records: Sequence[str]) -> set[str]:
    """However late their dates, they become current again only by arriving again."""
    log = store.find(REVISIONS, OneOf("record", records), OneOf("feed", [TAKEN_BACK]))
    return {row.supersedes or row.observation_id for row in log}
