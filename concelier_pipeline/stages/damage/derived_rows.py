"""Derives a damaged row again from other rows. Each function raises DamagedError if those rows are damaged too."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from concelier_pipeline.formats.reader import derive
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.digest import updated_sum
from concelier_pipeline.model.event import EVENT_TYPES, FINDING_UPDATED, LINKSET_UPDATED, OBSERVATION_UPDATED, Event
from concelier_pipeline.model.ids import fold, observation_id, record_key
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.reading import Record
from concelier_pipeline.model.times import now, parse_time
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.linkset_rows import build_row
from concelier_pipeline.snapshot.linksets import leads_to
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.view import View, record_pages, revisions_of
from concelier_pipeline.stages.link.events import announced_part, describe_changes, linkset_event
from concelier_pipeline.stages.observe.choose.events import observation_events
from concelier_pipeline.stages.observe.read.rows import Arrived, observation_row
from concelier_pipeline.stages.observe.remove.carriers import carrier_row
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import LOST, DamagedError, decompress
from concelier_pipeline.store.protocol import Compare, Inspected, OneOf, Store, get, get_one, highest_key
from concelier_pipeline.store.state import SourceState, TenantState, load_state
from concelier_pipeline.store.tables import (
    EVENTS,
    LINKSETS,
    PATHS_FEED,
    PUBLICATIONS,
    REVISIONS,
    UPSTREAM,
    CacheRow,
    CarrierRow,
    LinksetRow,
    ObservationRow,
    PublicationRow,
    RevisionRow,
    SignatureRow,
)


def time_or_now(text: str) -> str:
    try:
        return parse_time(text)
    except ValueError:
        return now()


def observation(run: Run, found: Inspected) -> list[ObservationRow]:
    """Derives an observation from its upstream record. If the name of its input file is lost, `origin` stays empty."""
    store, row = run.store, found.row
    for candidate in (row.id, observation_id(store.tenant, row.source, row.advisory_id, row.content_hash)):
        with suppress(DamagedError, ValueError):
            # The row's own hash of the record may be damaged, so the record is checked by the id that it gives.
            upstream = get_one(store, UPSTREAM, candidate)
            record = decompress(upstream.data if upstream else LOST)
            for source in _possible_sources(store, candidate, row.source, record):
                fresh = observation_row(store.tenant, Record(record, derive(record, source)), Arrived("", "", "", ""))
                if fresh.id == candidate:
                    return [_with_arrival(store, fresh, found)]
    raise DamagedError("its upstream record")


def _possible_sources(store: Store, copy: str, stored: str, record: bytes) -> Iterator[str]:
    yield from (stored, derive(record, None).source)
    yield from (
        key.partition(":")[0] for (key,) in store.select(REVISIONS, ["record"], OneOf("observation_id", [copy]))
    )


def _with_arrival(store: Store, fresh: ObservationRow, found: Inspected) -> ObservationRow:
    row = found.row
    feed, run_id = row.feed or PATHS_FEED, row.run_id
    if "feed" in found.damaged:
        with suppress(DamagedError, StopIteration):
            log = revisions_of(store, [record_key(fresh.source, fresh.advisory_id)])
            feed, run_id = next((first.feed, first.run_id) for first in log if first.observation_id == fresh.id)
    return replace(fresh, ingested_at=time_or_now(row.ingested_at), feed=feed, origin=row.origin, run_id=run_id)


def revision(run: Run, found: Inspected) -> list[RevisionRow]:
    """Rebuilds a revision from its event, which has every field apart from the feed and the run."""
    row = found.row
    if not (event := get_one(run.store, EVENTS[OBSERVATION_UPDATED], row.cursor)):
        raise DamagedError("its event")
    envelope = msgspec.json.decode(event.body)
    number, change, supersedes = (envelope["trace"][name] for name in ("revision", "change", "supersedes"))
    record, at = record_key(event.source, event.advisory_id), envelope["occurred_at"]
    return [RevisionRow(row.cursor, record, number, change, event.subject, supersedes, at, row.run_id, row.feed)]


def observation_event(run: Run, found: Inspected) -> list[Event]:
    revisions = run.store.find(REVISIONS, OneOf("cursor", [found.row.cursor]))
    return observation_events(run.store, run.settings, revisions).events


def signature(run: Run, found: Inspected) -> list[SignatureRow]:
    """Signs the event again, which gives the same envelope as long as the signing key is the same."""
    row = found.row
    revisions = run.store.find(REVISIONS, OneOf("observation_id", [row.observation_id]))
    revisions += run.store.find(REVISIONS, OneOf("cursor", [row.cursor]))
    signed = observation_events(run.store, run.settings, revisions).signatures
    return [fresh for fresh in signed if fresh.digest == row.digest or fresh.envelope == row.envelope][:1]


def carrier(run: Run, found: Inspected) -> list[CarrierRow]:
    """Rebuilds a carrier from its key or its other columns, since both name the feed and the record.

    If the carrier's observation id is lost, the feed is assumed to have the record's current copy.
    """
    row = found.row
    feed, _, record = row.key.partition("\t")
    for name, log in ((name, revisions_of(run.store, [name])) for name in (row.record, record)):
        if log:
            return [carrier_row(row.feed or feed, name, row.observation_id or log[-1].observation_id, row.origin)]
    raise DamagedError("its record")


def last_publication(run: Run, found: Inspected) -> list[PublicationRow]:
    """Rebuilds the last publication from the tenant's state, apart from its coverage. An earlier one is lost."""
    state, row = load_state(run.store), found.row
    if row.number != state.publications:
        return []
    at, policy = time_or_now(row.at), canonical_json(state.linked_policy)
    return [
        PublicationRow(row.number, at, row.run_id, state.published_through, state.linkset_events, policy, state.digest)
    ]


def linkset_event_row(run: Run, found: Inspected) -> list[Event]:
    """Rebuilds a linkset event by comparing the linkset in the publications before and after the event.

    The event gets the time of the later publication.
    """
    store, row = run.store, found.row
    before = store.find(PUBLICATIONS, Compare("linkset_events", "<", row.cursor), order=["-number"], limit=1)
    after = store.find(PUBLICATIONS, Compare("linkset_events", ">=", row.cursor), order=["number"], limit=1)
    if not after:
        return []
    key = fold(row.advisory_id) if "subject" in found.damaged else row.subject
    old, new = _linkset_in(store, before[0], key) if before else None, _linkset_in(store, after[0], key)
    versions = {key: (announced_part(old) if old else None, announced_part(new) if new else None)}
    views = View(store, before[0].revision if before else 0), View(store, after[0].revision)
    content_hash = new.content_hash if new else None
    return [
        linkset_event(store.tenant, key, change, content_hash, row.cursor, after[0].at, after[0].run_id)
        for change in describe_changes(versions, *views).values()
    ]


def _linkset_in(store: Store, publication: PublicationRow, key: str) -> LinksetRow | None:
    policy = msgspec.json.decode(publication.policy, type=Policy)
    return next((build_row(found, policy) for found in linkset_inputs(View(store, publication.revision), [key])), None)


def linkset(run: Run, found: Inspected) -> list[LinksetRow]:
    """Rebuilds a linkset as it was last published, so that the repair is no change and needs no event."""
    last = get_one(run.store, PUBLICATIONS, highest_key(run.store, PUBLICATIONS))
    return list(Past(run.store, last).rows({found.row.key, fold(found.row.advisory_id)}).values()) if last else []


def cache_entries(run: Run, found: Inspected) -> list[CacheRow]:
    keys = {found.row.linkset, *(key for key, _ in leads_to(run.store, found.row.name))}
    rows = get(run.store, LINKSETS, keys).values()
    return [cache_entry(warm_key(run.store.tenant, row), row, row.created_at) for row in rows]


def tenant_state(store: Store) -> TenantState:
    """Rebuilds the tenant's state from the logs, apart from the linkset totals.

    The state that it returns makes the next run derive everything again.
    """
    state = TenantState(revisions=highest_key(store, REVISIONS), relink_all=True)
    for records in record_pages(store):
        current = View(store, state.revisions).current(records)
        state.observation_sum = updated_sum(state.observation_sum, current.values())
        for record in current:
            state.sources.setdefault(record.partition(":")[0], SourceState()).records += 1
    state.released = {event_type: highest_key(store, EVENTS[event_type]) for event_type in EVENT_TYPES}
    state.cached_through = state.linkset_events = state.released[LINKSET_UPDATED]
    state.finding_events = state.released[FINDING_UPDATED]
    if last := get_one(store, PUBLICATIONS, highest_key(store, PUBLICATIONS)):
        state.publications, state.linked_policy = last.number, msgspec.json.decode(last.policy, type=Policy)
        state.linked_through = state.published_through = last.revision
    state.released[OBSERVATION_UPDATED] = state.published_through
    return state
