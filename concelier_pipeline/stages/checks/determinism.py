from collections.abc import Iterator
from functools import partial

from concelier_pipeline.model.batches import batched
from concelier_pipeline.queries.linksets import latest_rows
from concelier_pipeline.queries.rows import build_row, same_rows
from concelier_pipeline.queries.view import View
from concelier_pipeline.stages.checks.scope import SAMPLE, Outcome, Scope, every_linkset_key
from concelier_pipeline.stages.link import touched_by, touched_keys
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store, key_pages
from concelier_pipeline.store.tables import LINKSETS, STAGED


def check_determinism(run: Run, scope: Scope) -> Iterator[Outcome]:
    batches = _all_keys(run, scope) if scope.everything else batched(_sample(run.store, scope), SAMPLE // 4)
    return in_parallel(run, partial(_rebuild, scope), batches)


def _all_keys(run: Run, scope: Scope) -> Iterator[list[str]]:
    """Those stored, then any that the observations call for and the store lacks."""
    store = run.store
    yield from every_linkset_key(store)
    for keys in touched_keys(run, 0, scope.state.linked_through):
        stored = {key for table in (LINKSETS, STAGED) for (key,) in store.select(table, ["key"], OneOf("key", keys))}
        if lacking := [key for key in keys if key not in stored]:
            yield lacking


def _sample(store: Store, scope: Scope) -> list[str]:
    dice, share = scope.dice(), SAMPLE / max(store.count(STAGED), 1)
    staged = [key for page in key_pages(store, STAGED) for key in page if dice.random() < share]
    revision = scope.state.linked_through
    return sorted({*staged, *touched_by(0, revision, store, scope.recheck(revision))[:SAMPLE]})


def _rebuild(scope: Scope, store: Store, keys: list[str]) -> Outcome:
    dice, state = scope.dice(), scope.state
    built = {}
    for material in View(store, state.linked_through).materials(dice.sample(keys, len(keys))):
        dice.shuffle(material.witnesses)
        dice.shuffle(material.inbound)
        built[material.key] = build_row(material, state.linked_policy)
    stored = latest_rows(store, keys)
    faults = {}
    for key in keys:
        if key not in stored and key in built:
            faults[built[key].advisory_id] = "its observations call for it, but it is not stored"
        elif not same_rows(stored.get(key), built.get(key)):
            faults[stored[key].advisory_id] = "built again from its observations, it differs from the one stored"
    return len(stored.keys() | built.keys()), faults
