"""Exports a tenant as JSON documents, in a fixed order and a page at a time."""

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

# The page is small because cache entries are read unpacked, and the entry of a kernel flaw can take a megabyte.
_CACHE_PAGE = 100

# A copy is stale if a later copy was already known when it arrived, so that it was never current.
Standing = Literal["current", "superseded", "removed", "stale"]


def current_observations(catalog: Catalog) -> Iterator[list[ObservationRow]]:
    """Yields pages of the current observations, ordered by source and advisory id.

    For the present, they include observations that are ingested but not yet linked.
    """
    store, revision = catalog.store, observed_through(catalog)
    for records in record_pages(store):
        ids = list(View(store, revision).current(records).values())
        rows = get(store, OBSERVATIONS, ids)
        if len(rows) < len(ids):
            raise DamagedError("the table of observations")
        yield [rows[observation_id] for observation_id in ids]


def observed_through(catalog: Catalog) -> int:
    """Returns the point of the revision log whose observations the catalog shows."""
    if not isinstance(catalog, Present):
        return catalog.revision
    # While a run's input is half applied, the last whole state is the published one.
    if catalog.state.intake and catalog.state.intake.sealed:
        catalog.require_linksets()
        return catalog.revision
    return catalog.state.revisions


def standings(catalog: Catalog, rows: list[ObservationRow]) -> dict[str, tuple[Standing, list[RevisionRow]]]:
    """Returns, by observation id, the observation's standing and the revisions that are about the observation."""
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
    """Yields pages of every copy that had arrived by the catalog's moment, current or not, ordered by id."""
    arrived = [Compare("ingested_at", "<=", catalog.publication.at)] if isinstance(catalog, Past) else []
    return pages(catalog.store, OBSERVATIONS, *arrived)


def all_revisions(catalog: Catalog) -> Iterator[Iterator[bytes]]:
    tenant, policy = catalog.store.tenant, catalog.policy
    for page in stored_observations(catalog):
        known = standings(catalog, page)
        for row in page:
            standing, log = known[row.id]
            revisions = [
                {"number": revision.number, "change": revision.change, "at": revision.at, "runId": revision.run_id}
                for revision in log
            ]
            added = {"standing": standing, "revisions": revisions}
            yield observation_json(tenant, row, policy, added)


def observations(catalog: Catalog) -> Iterator[Iterator[bytes]]:
    """Yields the JSON of each current observation. Each comes in pieces, since an observation can be very large."""
    tenant, policy = catalog.store.tenant, catalog.policy
    for page in current_observations(catalog):
        yield from (observation_json(tenant, row, policy) for row in page)


def linksets(catalog: Catalog) -> Iterator[bytes]:
    for page in catalog.pages():
        yield from (canonical_json(linkset_document(catalog.store.tenant, row)) for row in page)


def cache(catalog: Catalog) -> Iterator[bytes]:
    """Yields the cache entries.

    For a past moment, it yields only the entries that the pipeline wrote, and none that a request added.
    """
    store = catalog.store
    if isinstance(catalog, Past):
        rows = (row for page in catalog.pages() for row in page)
        return (cache_entry(warm_key(store.tenant, row), row, row.created_at).document for row in rows)
    require_first_run_finished(store, load_state(store))
    return (entry.document for page in pages(store, CACHE, size=_CACHE_PAGE) for entry in page)


def finding_events_by(catalog: Catalog) -> int:
    """Returns the number of finding events that existed at the catalog's moment.

    A run writes its finding events just after it has published, so the events of the moment's own run count too.
    """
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
    """Yields the released events, in the order of the log."""
    through = load_state(catalog.store).released.get(event_type, 0)
    if event_type == FINDING_UPDATED:
        through = min(through, finding_events_by(catalog))
    elif isinstance(catalog, Past):
        then = catalog.publication
        through = min(through, then.revision if event_type == OBSERVATION_UPDATED else then.linkset_events)
    released = pages(catalog.store, EVENTS[event_type], Compare("cursor", "<=", through))
    return (event.body for page in released for event in page)
