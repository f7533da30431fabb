"""The third stage: give each newly published linkset its cache entry."""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.batches import key_batches
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.stages.checks.cache import cache_faults, every_cached_key
from concelier_pipeline.stages.reports import Cached
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import added_counts, editing_state, load_state
from concelier_pipeline.store.tables import CACHE, EVENTS, LINKSETS, CacheRow


def fill_cache(run: Run) -> Cached:
    """Writes the missing cache entries of the linksets that have had an event since the cache was last filled."""
    store, report = run.store, Cached()
    with run.lease():
        state = load_state(store)
        spans = cursor_spans(state.cached_through, state.linkset_events)
        for through, entries, by_source in in_parallel(run, _missing_entries, _batches(store, spans)):
            with editing_state(store) as state:
                store.add(CACHE, entries)
                state.cached_through = through
                state.cache_writes = added_counts(state.cache_writes, {"stored": len(entries)})
            report.entries_written += len(entries)
            report.entries_replaced += by_source.total() - len(entries)
            report.by_source = added_counts(report.by_source, by_source)
            report_progress("Filling the cache", through - spans[0][0] + 1, spans[-1][-1] - spans[0][0] + 1)
        expiring = bool(run.settings.cache_ttl_seconds)
        if run.full or (state.entries_expire and not expiring):
            report.entries_written += _mend_entries(store, expiring)
        with editing_state(store) as state:
            state.entries_expire = expiring
    return report


def _batches(store: Store, spans: list[range]) -> Iterator[list[tuple[int, str]]]:
    """Yields the linkset events in batches, each event as its cursor and the key of its linkset."""
    for span in spans:
        keys = dict(store.select(EVENTS[LINKSET_UPDATED], ("cursor", "subject"), OneOf("cursor", span)))
        yield from key_batches(store, [[(cursor, keys.get(cursor, "")) for cursor in span]], itemgetter(1))


def _missing_entries(store: Store, events: list[tuple[int, str]]) -> tuple[int, list[CacheRow], Counter[str]]:
    """Returns the batch's last cursor, the entries to add, and the number of its linksets by leading source."""
    keys = {key for _, key in events}
    present = {key for (key,) in store.select(CACHE, ["key"], OneOf("linkset", keys))}
    rows = store.find(LINKSETS, OneOf("key", keys))
    entries = [
        cache_entry(key, row, row.created_at) for row in rows if str(key := warm_key(store.tenant, row)) not in present
    ]
    return events[-1][0], entries, Counter(row.source for row in rows)


def _mend_entries(store: Store, expiring: bool) -> int:
    """Rewrites the cache entries that are damaged or missing, and returns their number."""
    written = 0
    for keys in every_cached_key(store):
        if faulty := cache_faults(expiring, store, keys)[1]:
            with store.transaction():
                store.delete(CACHE, OneOf("linkset", faulty))
                rows = store.find(LINKSETS, OneOf("key", faulty))
                store.put(CACHE, [cache_entry(warm_key(store.tenant, row), row, now()) for row in rows])
            written += len(rows)
    return written
