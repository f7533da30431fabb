"""Checks that building a linkset again, from shuffled input, gives the stored linkset."""

from collections.abc import Iterator
from functools import partial

from concelier_pipeline.model.batches import batched
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.linkset_rows import build_row, same_rows
from concelier_pipeline.snapshot.linksets import latest_rows
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.changed_linksets import touched_by, touched_keys
from concelier_pipeline.stages.checks.scope import SAMPLE, Outcome, Scope, every_linkset_key
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store, key_pages
from concelier_pipeline.store.tables import LINKSETS, STAGED


def check_determinism(run: Run, scope: Scope) -> Iterator[Outcome]:
    batches = _all_keys(run, scope) if scope.everything else batched(_sample(run.store, scope), SAMPLE // 4)
    return in_parallel(run, partial(_rebuild, scope), key_batches(run.store, batches))


def _all_keys(run: Run, scope: Scope) -> Iterator[list[str]]:
    """Yields the keys of the stored linksets, then the keys of any linksets that should exist but are not stored."""
    store = run.store
    yield from every_linkset_key(store)
    for keys in touched_keys(run, 0, scope.state.linked_through):
        stored = {key for table in (LINKSETS, STAGED) for (key,) in store.select(table, ["key"], OneOf("key", keys))}
        if lacking := [key for key in keys if key not in stored]:
            yield lacking


def _sample(store: Store, scope: Scope) -> list[str]:
    seeded_random, share = scope.seeded_random(), scope.sample_size / max(store.count(STAGED), 1)
    staged = [key for page in key_pages(store, STAGED) for key in page if seeded_random.random() < share]
    revision = scope.state.linked_through
    return sorted({*staged, *touched_by(0, revision, store, scope.recheck(revision))[:SAMPLE]})


def _rebuild(scope: Scope, store: Store, keys: list[str]) -> Outcome:
    seeded_random, state = scope.seeded_random(), scope.state
    built = {}
    for linkset_input in linkset_inputs(View(store, state.linked_through), seeded_random.sample(keys, len(keys))):
        seeded_random.shuffle(linkset_input.observations)
        seeded_random.shuffle(linkset_input.inbound)
        built[linkset_input.key] = build_row(linkset_input, state.linked_policy)
    stored = latest_rows(store, keys)
    faults = {}
    for key in keys:
        if key not in stored and key in built:
            faults[built[key].advisory_id] = "its observations call for it, but it is not stored"
        elif not same_rows(stored.get(key), built.get(key)):
            faults[stored[key].advisory_id] = "built again from its observations, it differs from the one stored"
    return len(stored.keys() | built.keys()), faults
