"""Builds the linksets that new revisions touch, and stages each linkset that differs from its published version."""

from functools import partial
from typing import NamedTuple

from concelier_pipeline.linking.build import RULES_VERSION, LinksetInput
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.snapshot.batches import row_batches
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.linkset_rows import build_rows, same_rows
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.changed_linksets import touched_keys
from concelier_pipeline.stages.checks.gate import is_build_unfinished
from concelier_pipeline.stages.link.events import Announced, announced_part, describe_changes
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.checksums import is_intact
from concelier_pipeline.store.packing import pack_linkset_row
from concelier_pipeline.store.protocol import OneOf, Store, get, key_pages
from concelier_pipeline.store.state import TenantState, editing_state, load_state
from concelier_pipeline.store.tables import LINK_QUEUE, LINKSETS, STAGED, LinksetRow, QueueRow, StagedRow

# A worker holds all of a batch's observations unpacked, and NVD's are large.
_BATCH = 500
_BUILT_AT_ONCE = 50
_QUEUED_AT_ONCE = 10_000
_MOST_NAMED = 20

# Linksets are published in this order. When an id moves from linkset A to B, B gains it before A loses it, so a look-up
# always finds one. MENDED is for a row that is rewritten with the same content, and so gets no event.
PHASES = MENDED, KEEPS_ITS_IDS, TRADES_IDS, LOSES_IDS = range(4)


class _Build(NamedTuple):
    published: int
    revision: int
    policy: Policy


def needs_everything(state: TenantState, policy: Policy) -> bool:
    return state.relink_all or state.linked_policy != policy or state.linked_rules != RULES_VERSION


def link(run: Run) -> int:
    """Builds the outdated linksets, and returns their number. Readers see none of them until they are published."""
    store = run.store
    policy = run.settings.policy(store.tenant)
    with run.lease():
        state = load_state(store)
        everything = run.full or needs_everything(state, policy)
        if not (everything or state.building or state.linked_through < state.revisions):
            return 0
        with editing_state(store) as state:
            state.build += 1
            state.building = True
            state.relink_all = everything
        if everything:
            for table in (LINKSETS, STAGED):
                for keys in key_pages(store, table, size=_QUEUED_AT_ONCE):
                    store.add(LINK_QUEUE, map(QueueRow, keys))
        for keys in touched_keys(run, 0 if everything else state.linked_through, state.revisions):
            store.add(LINK_QUEUE, map(QueueRow, keys))
        with editing_state(store) as state:
            state.linked_through, state.linked_policy, state.linked_rules = state.revisions, policy, RULES_VERSION
            state.relink_all = False
        built = _drain_queue(run, _Build(state.published_through, state.revisions, policy))
        with editing_state(store) as state:
            state.building = False
    return built


def finish_build(run: Run) -> None:
    """Finishes a build that was killed or is out of date. A check or publication that is launched alone needs this."""
    if is_build_unfinished(load_state(run.store)):
        link(run)


def _drain_queue(run: Run, build: _Build) -> int:
    store = run.store
    done, total = 0, store.count(LINK_QUEUE)
    for keys, staged, unstaged in in_parallel(run, partial(_build, build), key_pages(store, LINK_QUEUE, size=_BATCH)):
        with store.transaction():
            store.put(STAGED, staged)
            store.delete(STAGED, OneOf("key", unstaged))
            store.delete(LINK_QUEUE, OneOf("key", keys))
        done += len(keys)
        report_progress("Linking", done, total)
    return done


def _build(build: _Build, store: Store, keys: list[str]) -> tuple[list[str], list[StagedRow], list[str]]:
    """Returns the batch's keys, the rows to stage, and the keys whose published linkset is already right."""
    view = View(store, build.revision)
    inputs = linkset_inputs(view, keys)
    gone = sorted(set(keys).difference(linkset_input.key for linkset_input in inputs))
    staged, settled = _compare(build, view, gone, {})
    for batch in row_batches(
        row for input_batch in batched(inputs, _BUILT_AT_ONCE) for row in _rows(input_batch, build.policy)
    ):
        rows = {row.key: row for row in batch}
        differing, same = _compare(build, view, list(rows), rows)
        staged += differing
        settled += same
    return keys, staged, settled


def _compare(
    build: _Build, view: View, keys: list[str], rows: dict[str, LinksetRow]
) -> tuple[list[StagedRow], list[str]]:
    store = view.store
    published = get(store, LINKSETS, keys)
    settled = {key for key in keys if same_rows(published.get(key), rows.get(key))}
    differing = [key for key in keys if key not in settled]

    versions: dict[str, tuple[Announced | None, Announced | None]] = {}
    for key in differing:
        old, new = published.get(key), rows.get(key)
        # Mending a damaged row is no change to its linkset.
        if not (old and new and old.content_hash == new.content_hash):
            before = announced_part(old) if old and is_intact(old) else None
            versions[key] = before, announced_part(new) if new else None
    changes = describe_changes(versions, View(store, build.published), view)
    staged = [_staged(key, published.get(key), rows.get(key), changes.get(key)) for key in differing]
    return staged, list(settled)


def _rows(inputs: list[LinksetInput], policy: Policy) -> list[LinksetRow]:
    try:
        return build_rows(inputs, policy)
    except Exception as error:
        if len(inputs) > 1:
            return [row for linkset_input in inputs for row in _rows([linkset_input], policy)]
        # The fault may be in the pipeline, so no record is dropped. A person decides, and the error names the records.
        [linkset_input] = inputs
        observations = (linked.observation for linked in linkset_input.observations)
        records = sorted(record_key(observation.source, observation.advisory_id) for observation in observations)
        raise ConcelierError(
            f"{linkset_input.key} cannot be linked ({shortened(repr(error), 200)}). "
            f"Its records: {listed(records, _MOST_NAMED)}. "
            "`concelier take-back RECORD` sets one aside, and lets the tenant's runs go on."
        ) from error


def _staged(key: str, old: LinksetRow | None, new: LinksetRow | None, change: bytes | None) -> StagedRow:
    if new is None:
        return StagedRow(key, LOSES_IDS if change else MENDED, None, "", None, change)
    phase = KEEPS_ITS_IDS if change else MENDED
    if change and old and not (had := tags.names_in(old.tags)) <= (has := tags.names_in(new.tags)):
        phase = LOSES_IDS if has < had else TRADES_IDS
    return StagedRow(key, phase, new.spread, new.facets, pack_linkset_row(new), change, new.size)
