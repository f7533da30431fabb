"""Part of a full rebuild. On a sound store it writes nothing."""

from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.stages.checks.events import event_faults
from concelier_pipeline.stages.observe.events import observation_events
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import REVISIONS


def mend_events(run: Run) -> None:
    """A lost or damaged observation event is recorded again from its revision, which has all its facts."""
    store = run.store
    for cursors in cursor_spans(0, load_state(store).revisions):
        if faulty := event_faults(OBSERVATION_UPDATED, store, cursors):
            with store.transaction():
                observation_events(store, run.settings, store.find(REVISIONS, OneOf("cursor", faulty))).record(store)
