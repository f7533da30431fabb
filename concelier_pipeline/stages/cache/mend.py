"""What a full rebuild puts right besides the linksets. On a sound store it writes nothing."""

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.stages.checks.cache import cache_faults, every_cached_key
from concelier_pipeline.stages.checks.events import event_faults
from concelier_pipeline.stages.checks.totals import recount
from concelier_pipeline.stages.observe.events import observation_events
from concelier_pipeline.stages.reports import Promoted
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.state import editing_state, load_state
from concelier_pipeline.store.tables import CACHE, LINKSETS, REVISIONS


def mend_published(run: Run, report: Promoted) -> None:
    store = run.store
    for keys in every_cached_key(store):
        if faulty := cache_faults(bool(run.settings.cache_ttl_seconds), store, keys)[1]:
            with store.transaction():
                store.delete(CACHE, OneOf("linkset", faulty))
                rows = store.find(LINKSETS, OneOf("key", faulty))
                store.put(CACHE, [cache_entry(warm_key(store.tenant, row), row, now()) for row in rows])
            report.entries_written += len(rows)
    totals = recount(store)
    with editing_state(store) as state:
        state.linkset_sum, state.tally = totals


def mend_events(run: Run) -> None:
    """A lost or damaged observation event is recorded again from its revision, which has all its facts."""
    store = run.store
    for cursors in cursor_spans(0, load_state(store).revisions):
        if faulty := event_faults(OBSERVATION_UPDATED, store, cursors):
            with store.transaction():
                observation_events(store, run.settings, store.find(REVISIONS, OneOf("cursor", faulty))).record(store)
