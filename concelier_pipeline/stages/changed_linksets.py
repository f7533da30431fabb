"""Finds the linksets that new revisions can have changed. Linking builds them, and the checks examine them."""

from collections.abc import Iterator
from functools import partial

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.snapshot.duplicates import near_duplicates
from concelier_pipeline.snapshot.touched import touched_between
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import REVISIONS


def touched_keys(run: Run, since: int, through: int) -> Iterator[list[str]]:
    """Yields the keys of the linksets that can differ between two points of the revision log. A key may repeat."""
    return in_parallel(run, partial(touched_by, since, through), cursor_spans(since, through))


def touched_by(since: int, through: int, store: Store, cursors: range | list[int]) -> list[str]:
    records = {record for (record,) in store.select(REVISIONS, ["record"], OneOf("cursor", cursors))}
    before, after = View(store, since), View(store, through)
    if not since:
        # In a first build every record is new, so no linkset exists apart from the linksets of these records.
        return sorted(after.graph.keys_of(after.nodes_of(records)))
    keys = touched_between(before, after, records)
    return sorted(keys.union(near_duplicates(before, keys), near_duplicates(after, keys)))
