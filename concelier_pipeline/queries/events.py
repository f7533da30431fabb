"""Reads the local bus, which is the released part of a tenant's event log, by cursor."""

from concelier_pipeline.model.event import Event
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.store.protocol import Compare, Store
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import EVENTS


def released_events(store: Store, event_type: str, after: int, limit: int) -> list[Event]:
    """Returns the first `limit` released events past the cursor `after`, in the order of the log."""
    state = load_state(store)
    require_restored(store, state)
    released = state.released.get(event_type, 0)
    if after >= released:
        return []
    span = Compare("cursor", ">", after), Compare("cursor", "<=", released)
    return store.find(EVENTS[event_type], *span, order=["cursor"], limit=limit)
