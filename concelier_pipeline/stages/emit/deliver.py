"""Takes a tenant's released events to its broker or, failing that, to the spool."""

import sys
from collections import Counter, deque
from collections.abc import Iterator

from concelier_pipeline.bus.broker import BrokerDownError
from concelier_pipeline.bus.sender import Sender, Settled, take
from concelier_pipeline.bus.spool import SEGMENT_BYTES, SEGMENT_EVENTS, Spool, segment_of, size_of, type_of
from concelier_pipeline.model.event import EVENT_TYPES, Event, topic_of
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.queries.events import released_events
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.emit.ledger import Ledger
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state

_PAGE = 500


def released_span(store: Store, event_type: str, after: int, through: int | None = None) -> Iterator[Event]:
    """Yields the released events that a broker may have, which are all but those of a backfill."""
    last = sys.maxsize if through is None else through
    while after < last and (page := released_events(store, event_type, after, min(_PAGE, last - after))):
        yield from (event for event in page if not event.is_backfilled)
        after = page[-1].cursor


class EventDelivery:
    """Delivers one tenant's events. The caller must hold the lease.

    Without a store, it sends a spool that was copied from another machine.
    """

    def __init__(self, settings: Settings, tenant: str, store: Store | None, spool: Spool, sender: Sender) -> None:
        self._store, self._spool, self._sender = store, spool, sender
        self.ledger = Ledger(settings, tenant, store)
        self._state = self.ledger.state
        # The number of events that are missing from the damaged files of a copied spool.
        self.torn = 0

    def deliver(self) -> None:
        """Sends the spooled and new events. If the broker is down, it spools them and notes the error in the ledger."""
        try:
            for event_type in EVENT_TYPES:
                if self._backlog(event_type):
                    # New events queue behind the spooled events, so that none overtakes an older event on its subject.
                    self._spool_new(event_type)
                    self._send_spool(event_type)
                else:
                    self._send_new(event_type)
            self._state.last_error = None
        except BrokerDownError as error:
            self._state.last_error = str(error)
            for event_type in EVENT_TYPES:
                self._spool_new(event_type)
        self._pass_backfilled_events()
        self.ledger.save()

    def _pass_backfilled_events(self) -> None:
        """Moves each cursor up to the next event that is due, so that a backfill's events do not count as unsent."""
        if self._store and self._state.broker:
            for event_type, released in load_state(self._store).released.items():
                due = next(self._new(event_type), None)
                self._state.through[event_type] = due.cursor - 1 if due else released

    def _backlog(self, event_type: str) -> list[str]:
        return sorted(name for name in {*self._state.spooled, *self._spool.names()} if type_of(name) == event_type)

    def _new(self, event_type: str) -> Iterator[Event]:
        if self._store and self._state.broker:
            yield from released_span(self._store, event_type, self._state.through.get(event_type, 0))

    def _send_new(self, event_type: str) -> None:
        for settled in self._sender.send(topic_of(event_type), self._new(event_type)):
            self.ledger.note(event_type, settled)
            self.ledger.note_refused(event_type, settled)
            self._state.through[event_type] = settled[-1][0].cursor
            if self.ledger.due:
                self.ledger.save()
                report_progress("Sending events", self.ledger.totals.total())

    def _spool_new(self, event_type: str) -> None:
        new = self._new(event_type)
        while events := take(new, SEGMENT_EVENTS, SEGMENT_BYTES):
            segment = segment_of(event_type, events)
            self.ledger.note_spooled(event_type, events)
            self._state.spooled[segment.name] = events[0].cursor, events[-1].cursor
            self._state.through[event_type] = events[-1].cursor
            # Note the file before writing it: a file that is noted but missing can be made again from the log.
            self.ledger.save()
            self._spool.write(segment)
            report_progress("Spooling events", self.ledger.totals["spooled"])

    def _mend(self, name: str) -> None:
        if not (self._store and name in self._state.spooled):
            self.torn += self._spool.salvage(name)
            return
        first, last = span = self._state.spooled[name]
        segment = segment_of(type_of(name), released_span(self._store, type_of(name), first - 1, last))
        if segment.name != name:
            # A full rebuild has since recorded one of its events again.
            self._spool.remove(name)
            del self._state.spooled[name]
            self._state.spooled[segment.name] = span
            self.ledger.save()
        self._spool.write(segment)

    def _send_spool(self, event_type: str) -> None:
        # Connect first. Without a broker, spool files that were carried to another machine would be written again.
        self._sender.connect()
        for name in self._backlog(event_type):
            if not self._spool.is_intact(name):
                self._mend(name)
        names = self._backlog(event_type)
        origins: deque[str] = deque()

        def events() -> Iterator[Event]:
            for name, event in self._spool.merged(names):
                origins.append(name)
                yield event

        advanced: Counter[str] = Counter()
        try:
            for settled in self._sender.send(topic_of(event_type), events()):
                self.ledger.note(event_type, settled)
                sources = [origins.popleft() for _ in settled]
                self._keep_refused(event_type, sources, settled)
                advanced.update(sources)
                if self.ledger.due:
                    self._save_progress(advanced)
        finally:
            self._save_progress(advanced)
        for name in names:
            if self._spool.done(name) >= size_of(name):
                self._spool.remove(name)
                self._state.spooled.pop(name, None)

    def _keep_refused(self, event_type: str, names: list[str], settled: Settled) -> None:
        refused = [(name, pair) for name, pair in zip(names, settled, strict=True) if pair[1].result == "refused"]
        self.ledger.note_refused(event_type, [pair for name, pair in refused if name in self._state.spooled])
        if carried := [event for name, (event, _) in refused if name not in self._state.spooled]:
            self._spool.write(segment_of(event_type, carried), ".refused")

    def _save_progress(self, advanced: Counter[str]) -> None:
        # Save the ledger first: a line that the spool marks as done is never read again, even if it was refused.
        self.ledger.save()
        for name, lines in advanced.items():
            self._spool.mark_done(name, self._spool.done(name) + lines)
        advanced.clear()
        report_progress("Sending spooled events", self.ledger.totals.total() - self.ledger.totals["spooled"])
