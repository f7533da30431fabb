"""Mends a tenant's damaged rows and indexes, before anything else reads them."""

from typing import Any

from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.queries.watches.progress import PROGRESS_KEY
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.stages.checks.totals import recount
from concelier_pipeline.stages.damage.derived_rows import tenant_state
from concelier_pipeline.stages.damage.remedies import REMEDIES, Remedy
from concelier_pipeline.stages.damage.scan import inspected_pages, name_of
from concelier_pipeline.stages.observe.repair.replay import derive_again
from concelier_pipeline.stages.reports import Repaired
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import DamagedError, compress, decompress
from concelier_pipeline.store.protocol import Compare, Inspected, OneOf, Store, Table, get_one, key_pages, write_lease
from concelier_pipeline.store.state import STATE_KEY, editing_state, load_state
from concelier_pipeline.store.tables import (
    CACHE,
    DOCUMENTS,
    LINKSETS,
    OBSERVATIONS,
    REVISIONS,
    UPSTREAM,
    DocumentRow,
)

# An upgrade need not copy the rows of these tables to give them checksums.
# Upstream records have hashes, and the upgrade derives the rows of the other three tables again.
_NOT_COPIED = (UPSTREAM, OBSERVATIONS, LINKSETS, CACHE)


def repair_if_due(run: Run, replay: bool) -> Repaired:
    """Rewrites every damaged row that can be derived, and gives checksums to the rows of earlier releases.

    A repair is due in a replay, a full rebuild and an upgrade. Only a replay, which a person asks for, drops the rows
    that cannot be derived.
    """
    store, report = run.store, Repaired()
    with write_lease(store, run.settings.lease_wait_seconds):
        if not (replay or run.full or load_state(store).reader_version != READER_VERSION):
            return report
        changed = [table for table in REMEDIES if _repair_table(run, table, replay, report)]
        # A repair that was killed may have dropped the state, and not put it back.
        if changed or (store.count(REVISIONS) and not get_one(store, DOCUMENTS, STATE_KEY)):
            _resume(store)
    return report


def _repair_table(run: Run, table: Table[Any], give_up_lost: bool, report: Repaired) -> bool:
    """Repairs a table's rows and indexes, and tells whether the table changed."""
    store, places, rows = run.store, [], list[Any]()
    damaged = _damaged_rows(store, table)
    if damaged and table not in (UPSTREAM, OBSERVATIONS):
        _derive_outdated_observations(store)
    for found in damaged:
        remedy = _remedy(run, table, found)
        report.note(name_of(table, found), remedy.loss)
        # A damaged upstream record stays until its source brings it again.
        if not remedy.loss or (give_up_lost and table is not UPSTREAM):
            places.append(found.place)
            rows += remedy.rows
    if not places and store.has_sound_indexes(table):
        return False
    report.mended += not places
    with store.transaction():
        store.rebuild(table, without=places)
        store.add(table, rows)
        if table is LINKSETS:
            # The run will not publish these linksets again, so their cache entries would stay without a checksum.
            store.put(CACHE, [cache_entry(warm_key(store.tenant, row), row, row.created_at) for row in rows])
    return True


def _damaged_rows(store: Store, table: Table[Any]) -> list[Inspected]:
    """Returns the damaged rows. During the scan it rewrites each undamaged row that has no checksum yet."""
    damaged = []
    for page in inspected_pages(store, table):
        damaged += [found for found in page if found.damaged]
        if table not in _NOT_COPIED:
            old = (found.row for found in page if not (found.damaged or found.has_checksum))
            store.put(table, [_compressed_again(table, row) for row in old])
    return damaged


def _derive_outdated_observations(store: Store) -> None:
    """Lets the remedies read the observations of an earlier release, which have another shape and no checksum.

    Only the `derived` column is rewritten, so that the replay which follows still sees the changes in other columns.
    """
    for ids in key_pages(store, OBSERVATIONS, Compare("reader_version", "<", READER_VERSION)):
        _, differing, _ = derive_again(store, ids)
        with editing_state(store) as state:
            store.put(OBSERVATIONS, [replace(old, derived=new.derived) for old, new in differing])
            state.relink_all = True


def _compressed_again(table: Table[Any], row: Any) -> Any:
    return replace(row, **{column: compress(decompress(getattr(row, column))) for column in table.compressed})


def _remedy(run: Run, table: Table[Any], found: Inspected) -> Remedy:
    try:
        return REMEDIES[table](run, found)
    except DamagedError:
        raise ConcelierError(
            f"{name_of(table, found)} is damaged, and so is what it is derived from. Restore a backup, or save what is "
            f"sound with `concelier dump FILE --tenant {run.store.tenant}` and restore that."
        ) from None


def _resume(store: Store) -> None:
    """Restores the tenant's state if it was lost, and makes the rest of the run link and match everything again."""
    with store.transaction():
        if not get_one(store, DOCUMENTS, STATE_KEY):
            store.put(DOCUMENTS, [DocumentRow(STATE_KEY, canonical_json(tenant_state(store)))])
        store.delete(DOCUMENTS, OneOf("key", [PROGRESS_KEY]))
        with editing_state(store) as state:
            state.relink_all = True
            state.linkset_sum, state.tally = recount(store)
