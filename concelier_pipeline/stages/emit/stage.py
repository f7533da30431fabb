"""The last stage: release the events whose linksets and cache entries are published, and send them on."""

from collections import Counter
from contextlib import closing
from functools import partial

from msgspec import field

from concelier_pipeline.bus.journal import Entry, write_journal
from concelier_pipeline.bus.sender import Sender
from concelier_pipeline.bus.signing import refuse_without_required_key
from concelier_pipeline.bus.spool import Spool, spool_root
from concelier_pipeline.model.batches import cursor_spans
from concelier_pipeline.model.event import FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.queries.delivery import (
    DELIVERY_KEY,
    DeliveryState,
    count_refused,
    delivery_status,
    unsent_events,
)
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.checks.gate import BEFORE_RELEASE, require
from concelier_pipeline.stages.emit.deliver import EventDelivery
from concelier_pipeline.stages.notify.stage import Notified, register_destinations, send_messages
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import added_counts, editing_document, editing_state, load_state
from concelier_pipeline.store.tables import EVENTS


class Emitted(Report):
    # The number of observation events that this run released.
    emitted: int = 0
    # The number of observation events that are not released yet, or not acknowledged by the configured broker.
    pending: int = 0
    linkset_events: int = 0
    finding_events: int = 0
    by_source: dict[str, int] = {}
    # A message for the user, if events were spooled or refused, or if the broker may lack earlier events.
    notice: str | None = None
    messages: Notified = field(default_factory=Notified)


def emit(run: Run) -> Emitted:
    store, settings = run.store, run.settings
    refuse_without_required_key(settings)
    with run.lease():
        state = load_state(store)
        # An event promises that the cache entry is there, even in a run that leaves out the cache's asset.
        if state.cached_through < state.linkset_events:
            fill_cache(run)
        require(run, BEFORE_RELEASE)
        register_destinations(store, settings, run.id)
        report = _release_to_broker(run) if settings.bus_url else _release(run)
        if settings.of_tenant(store.tenant).notify:
            report.messages = send_messages(store, settings)
    return report


def _release_to_broker(run: Run) -> Emitted:
    store, settings = run.store, run.settings
    with closing(Sender(settings, hurried=True)) as sender:
        about_history = _register_broker(store, str(sender.address))
        report = _release(run)
        EventDelivery(settings, store.tenant, store, Spool(spool_root(settings.home), store.tenant), sender).deliver()
    report.pending += unsent_events(store, settings, OBSERVATION_UPDATED)
    report.pending += count_refused(store, OBSERVATION_UPDATED)
    report.notice = (
        "\n".join(filter(None, [delivery_status(store, settings).trouble(store.tenant), about_history])) or None
    )
    return report


def _register_broker(store: Store, broker: str) -> str | None:
    """Records the broker's address, and returns a notice if that broker may lack earlier events.

    A tenant's first broker starts at the next event. A later broker starts where the previous broker left off.
    A new address may be the old broker under another name, so history is never sent unasked.
    """
    with editing_document(store, DELIVERY_KEY, DeliveryState) as delivery:
        if delivery.broker == broker:
            return None
        if not delivery.broker:
            delivery.through = load_state(store).released
        delivery.broker = broker
    if not any(delivery.through.values()):
        return None
    replay = f"concelier events replay --tenant {store.tenant}"
    return f"{broker} is new to this tenant. If it lacks the earlier events, `{replay}` sends them."


def _release(run: Run) -> Emitted:
    state = load_state(run.store)
    through: dict[str, int] = {OBSERVATION_UPDATED: state.published_through, LINKSET_UPDATED: state.linkset_events}
    through[FINDING_UPDATED] = state.finding_events
    by_source, linkset_events, finding_events = (
        _journal_release(run, event_type, state.released.get(event_type, 0), last)
        for event_type, last in through.items()
    )
    with editing_state(run.store) as state:
        state.released = through
        state.released_by_source = added_counts(state.released_by_source, by_source)
    pending = state.revisions - state.published_through
    return Emitted(by_source.total(), pending, linkset_events.total(), finding_events.total(), dict(by_source))


def _journal_release(run: Run, event_type: str, after: int, through: int) -> Counter[str]:
    """Writes the release of these events to the journal, and returns their number by source."""
    by_source: Counter[str] = Counter()
    for entries in in_parallel(run, partial(_release_entries, event_type), cursor_spans(after, through)):
        write_journal(run.settings.home, run.store.tenant, event_type, entries)
        by_source.update(source for _, _, source, *_ in entries)
    return by_source


def _release_entries(event_type: str, store: Store, cursors: range) -> list[Entry]:
    columns = ("event_id", "subject", "source", "advisory_id")
    events = store.select(EVENTS[event_type], columns, OneOf("cursor", cursors), order=["cursor"])
    return [(event_id, about, source, name, "released", None) for event_id, about, source, name in events]
