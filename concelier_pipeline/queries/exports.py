"""A tenant as JSON documents, in a fixed order and a page at a time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.event import FINDING_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.snapshot.catalog import Catalog, Present
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.readiness import require_first_run_finished
from concelier_pipeline.snapshot.view import View, record_pages, revisions_of
from concelier_pipeline.store.documents import linkset_document, observation_json
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import Compare, get, pages
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import CACHE, EVENTS, OBSERVATIONS, ObservationRow, RevisionRow

# Entries are read unpacked, and that of a kernel flaw can have a megabyte.
_CACHE_PAGE = 100

# A stale copy lost to a later one on arrival, and so was never current.
Standing = Literal["current", "superseded", "removed", "stale"]


def current_observations(catalog: Catalog) -> Iterator[list[ObservationRow]]:
    """By source and advisory id. Today's include those that are ingested but not yet linked."""
    store, revision = catalog.store, observed_through(catalog)
    for records in record_pages(store):
        ids = list(View(store, revision).current(records).values())
        rows = get(store, OBSERVATIONS, ids)
        if len(rows) < len(ids):
            raise DamagedError("the table of observations")
        yield [rows[observation_id] for observation_id in ids]


def observed_through(catalog: Catalog) -> int:
    """The point of the revision log whose observations the catalog shows."""
    if not isinstance(catalog, Present):
        return catalog.revision
    # While a run's input is half applied, the last whole state is the published one.
    if catalog.state.intake and catalog.state.intake.sealed:
        catalog.require_linksets()
        return catalog.revision
    return catalog.state.revisions


def standings(catalog: Catalog, rows: list[ObservationRow]) -> dict[str, tuple[Standing, list[RevisionRow]]]:
    """By observation id, where it stands and the revisions that are about it."""
    through, records = observed_through(catalog), {record_key(row.source, row.advisory_id) for row in rows}
    log = revisions_of(catalog.store, records)
    last, by_observation = {}, defaultdict(list)
    for revision in (revision for revision in log if revision.cursor <= through):
        last[revision.record] = revision
        by_observation[revision.observation_id].append(revision)

    def standing(revisions: list[RevisionRow]) -> Standing:
        if not revisions:
            return "stale"
        if revisions[-1].change == "removed":
            return "removed"
        return "current" if last[revisions[-1].record] is revisions[-1] else "superseded"

    return {row.id: (standing(by_observation[row.id]), by_observation[row.id]) for row in rows}


def stored_observations(catalog: Catalog) -> Iterator[list[ObservationRow]]:
    """Every copy that had arrived, current or not, by id."""
    arrived = [Compare("ingested_at", "<=", catalog.publication.at)] if isinstance(catalog, Past) else []
    return pages(catalog.store, OBSERVATIONS, *arrived)


def all_revisions(catalog: Catalog) -> Iterator[Iterator[bytes]]:
    tenant, policy = catalog.store.tenant, catalog.policy
    for page in stored_observations(catalog):
        known = standings(catalog, page)
        for row in page:
            standing, log = known[row.id]
            revisions = [{"number": r.number, "change": r.change, "at": r.at, "runId": r.run_id} for r in log]
            added = {"standing": standing, "revisions": revisions}
            yield observation_json(tenant, row, policy, added)


def observations(catalog: Catalog) -> Iterator[Iterator[bytes]]:
    """Each in pieces, since one can be very large."""
    tenant, policy = catalog.store.tenant, catalog.policy
    for page in current_observations(catalog):
        yield from (observation_json(tenant, row, policy) for row in page)


def linksets(catalog: Catalog) -> Iterator[bytes]:
    for page in catalog.pages():
        yield from (canonical_json(linkset_document(catalog.store.tenant, row)) for row in page)


def cache(catalog: Catalog) -> Iterator[bytes]:
    """Of the past, the entries that the pipeline had warmed."""
    store = catalog.store
    if isinstance(catalog, Past):
        rows = (row for page in catalog.pages() for row in page)
        return (cache_entry(warm_key(store.tenant, row), row, row.created_at).document for row in rows)
    require_first_run_finished(store, load_state(store))
    return (entry.document for page in pages(store, CACHE, size=_CACHE_PAGE) for entry in page)


def finding_events_by(catalog: Catalog) -> int:
    """How many there were at the catalog's moment. A run writes its own just after it has published."""
    last, moment = load_state(catalog.store).finding_events, catalog.moment
    if not moment:
        return last

    def is_later(cursor: int) -> bool:
        # The log has a gap where a damaged event was given up.
        found = catalog.store.find(EVENTS[FINDING_UPDATED], Compare("cursor", ">=", cursor), order=["cursor"], limit=1)
        if not found:
            return True
        envelope = msgspec.json.decode(found[0].body)
        return bool(envelope["occurred_at"] > moment.at and envelope["trace"]["run_id"] != moment.run_id)

    return bisect_left(range(1, last + 1), True, key=is_later)


def events(catalog: Catalog, event_type: str = OBSERVATION_UPDATED) -> Iterator[bytes]:
    """Those released, in the order of the log."""
    through = load_state(catalog.store).released.get(event_type, 0)
    if event_type == FINDING_UPDATED:
        through = min(through, finding_events_by(catalog))
    elif isinstance(catalog, Past):
        then = catalog.publication
        through = min(through, then.revision if event_type == OBSERVATION_UPDATED else then.linkset_events)
    released = pages(catalog.store, EVENTS[event_type], Compare("cursor", "<=", through))
    return (event.body for page in released for event in page)
