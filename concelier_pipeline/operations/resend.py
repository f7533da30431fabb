"""Sends events outside a run: `events flush` sends the waiting events, and `events replay` resends from the log."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from filelock import FileLock

from concelier_pipeline.bus.journal import write_journal
from concelier_pipeline.bus.sender import Sender
from concelier_pipeline.bus.spool import Spool, spool_root, spooled_tenants
from concelier_pipeline.model.errors import BusyError, UsageError
from concelier_pipeline.model.event import EVENT_TYPES, Event, topic_of
from concelier_pipeline.model.progress import lock_with_notice
from concelier_pipeline.queries.delivery import count_refused, delivery_status, refusal_key, refused_cursors
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.emit.deliver import EventDelivery, released_span
from concelier_pipeline.stages.emit.ledger import Ledger, entries_of
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.store.protocol import OneOf, Store, write_lease
from concelier_pipeline.store.tables import DOCUMENTS, EVENTS

_TOPIC = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)


class Sent(Report):
    sent: int = 0
    # The number of events that the broker already had, and dropped.
    duplicates: int = 0
    refused: int = 0


class Flushed(Sent):
    waiting: int = 0
    # The number of events that are missing from the damaged files of a spool from another machine.
    torn: int = 0
    error: str | None = None


def _results(totals: Counter[str]) -> tuple[int, int, int]:
    return totals["sent"], totals["duplicate"], totals["refused"]


def tenants_to_flush(settings: Settings, carried: Path | None = None) -> list[str]:
    if carried:
        return spooled_tenants(carried)
    return sorted({*list_tenants(settings), *spooled_tenants(spool_root(settings.home))})


def flush(settings: Settings, tenant: str, carried: Path | None = None, most: int | None = None) -> Flushed:
    """Sends what waits in the tenant's log and spool, or else in a spool folder from another machine."""
    spool = Spool(carried or spool_root(settings.home), tenant)
    with ExitStack() as stack:
        sender = stack.enter_context(closing(Sender(settings, most=most)))
        store = None
        if not carried and tenant in list_tenants(settings):
            store = stack.enter_context(open_store(settings, tenant))
            stack.enter_context(write_lease(store, settings.lease_wait_seconds))
        else:
            try:
                lock = partial(FileLock, spool.folder / "lock")
                stack.enter_context(
                    lock_with_notice(lock, settings.lease_wait_seconds, f"another flush of {spool.folder}")
                )
            except TimeoutError:
                raise BusyError(f"another process is still flushing {spool.folder}") from None
        delivery = EventDelivery(settings, tenant, store, spool, sender)
        delivery.deliver()
        waiting = delivery_status(store, settings).waiting if store else spool.waiting(spool.names())
    return Flushed(*_results(delivery.ledger.totals), waiting, delivery.torn, delivery.ledger.state.last_error)


def _send_again(settings: Settings, store: Store, event_type: str, events: Iterator[Event]) -> Counter[str]:
    with closing(Sender(settings)) as sender, write_lease(store, settings.lease_wait_seconds):
        ledger = Ledger(settings, store.tenant, store)
        any_refused = count_refused(store, event_type)
        try:
            for settled in sender.send(topic_of(event_type), events):
                ledger.note(event_type, settled)
                ledger.note_refused(event_type, settled)
                if any_refused:
                    acked = [
                        refusal_key(event_type, event.cursor) for event, (result, _) in settled if result != "refused"
                    ]
                    store.delete(DOCUMENTS, OneOf("key", acked))
                if ledger.due:
                    ledger.save()
        finally:
            ledger.save()
    return ledger.totals


def _send_to_other_topic(
    settings: Settings, store: Store, event_type: str, events: Iterator[Event], topic: str
) -> Counter[str]:
    if len(topic) > 200 or not _TOPIC.fullmatch(topic) or topic in map(topic_of, EVENT_TYPES):
        raise UsageError("a topic is up to 200 letters, digits, '_' and '-' between dots, and not another event type's")
    totals: Counter[str] = Counter()
    with closing(Sender(settings)) as sender, write_lease(store, settings.lease_wait_seconds):
        for settled in sender.send(topic, events):
            write_journal(settings.home, store.tenant, event_type, entries_of(settled), topic)
            totals.update(outcome.result for _, outcome in settled)
    return totals


def resend(
    settings: Settings,
    store: Store,
    event_type: str,
    after: int = 0,
    through: int | None = None,
    topic: str | None = None,
) -> Sent:
    """Sends a span of the log again, with the same ids. Raises BrokerDownError; it is safe to repeat."""
    events = released_span(store, event_type, after, through)
    if topic is None or topic == topic_of(event_type):
        return Sent(*_results(_send_again(settings, store, event_type, events)))
    return Sent(*_results(_send_to_other_topic(settings, store, event_type, events, topic)))


def resend_refused(settings: Settings, store: Store) -> Sent:
    def events(event_type: str) -> Iterator[Event]:
        for cursors in refused_cursors(store, event_type):
            yield from store.find(EVENTS[event_type], OneOf("cursor", cursors), order=["cursor"])

    totals: Counter[str] = Counter()
    for event_type in EVENT_TYPES:
        totals += _send_again(settings, store, event_type, events(event_type))
    return Sent(*_results(totals))
