"""Records what became of events: in the journal at once, and in the store every few thousand."""

from collections import Counter

from concelier_pipeline.bus.journal import Entry, write_journal
from concelier_pipeline.bus.sender import Settled
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.event import OBSERVATION_UPDATED, Event
from concelier_pipeline.queries.delivery import (
    DELIVERY_KEY,
    DeliveryState,
    RefusedEvent,
    load_delivery,
    refusal_key,
)
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import added_counts
from concelier_pipeline.store.tables import DOCUMENTS, DocumentRow

# After a publisher is killed, at most about this many events are sent a second time.
SAVE_EVERY = 5000


def entries_of(settled: Settled) -> list[Entry]:
    return [(e.event_id, e.subject, e.source, e.advisory_id, result, cause) for e, (result, cause) in settled]


class Ledger:
    """Tracks the delivery of one tenant's events. The caller must hold the lease.

    `store` is None if only a spool was copied to this machine.
    """

    def __init__(self, settings: Settings, tenant: str, store: Store | None) -> None:
        self._home, self._tenant, self._store = settings.home, tenant, store
        self.state = load_delivery(store) if store else DeliveryState()
        self._saved = canonical_json(self.state)
        # The number of events by result, over all event types.
        self.totals: Counter[str] = Counter()
        self._unsaved = 0
        self._refused: list[DocumentRow] = []

    @property
    def due(self) -> bool:
        return self._unsaved >= SAVE_EVERY

    def note(self, event_type: str, settled: Settled) -> None:
        self._record(event_type, entries_of(settled))

    def note_spooled(self, event_type: str, events: list[Event]) -> None:
        self._record(event_type, [(e.event_id, e.subject, e.source, e.advisory_id, "spooled", None) for e in events])

    def _record(self, event_type: str, entries: list[Entry]) -> None:
        write_journal(self._home, self._tenant, event_type, entries)
        self._unsaved += len(entries)
        for (result, source), count in Counter((entry[4], entry[2]) for entry in entries).items():
            self.totals[result] += count
            if event_type == OBSERVATION_UPDATED:
                self.state.counts[result] = added_counts(self.state.counts.get(result, {}), {source: count})

    def note_refused(self, event_type: str, settled: Settled) -> None:
        """Notes which events the broker refused. Pass only events from the tenant's own log."""
        for event, (_, cause) in settled:
            if cause is not None:
                entry = RefusedEvent(event_type, event.cursor, event.event_id, event.advisory_id, cause)
                self._refused.append(DocumentRow(refusal_key(event_type, event.cursor), canonical_json(entry)))

    def save(self) -> None:
        state = canonical_json(self.state)
        if self._store and (self._refused or state != self._saved):
            with self._store.transaction():
                self._store.put(DOCUMENTS, [*self._refused, DocumentRow(DELIVERY_KEY, state)])
        self._saved, self._unsaved, self._refused = state, 0, []
