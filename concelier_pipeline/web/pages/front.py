"""Serves a tenant's front page: the search, the queue of open conflicts, and how fresh the data is."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.linkset import KINDS, ONLY_ACKNOWLEDGED
from concelier_pipeline.queries.conflict_view import spans_left_open
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.feeds import feed_statuses
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.queries.overview import Overview
from concelier_pipeline.queries.problems import count_open_rejections
from concelier_pipeline.queries.search.filters import Search, search_of_pairs
from concelier_pipeline.queries.search.searching import Found, count_conflicts, search
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.snapshot.decisions import decisions_of, time_of
from concelier_pipeline.snapshot.epss import epss_day, epss_of
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.queue_place import PAGE_SIZE
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import VisitedTenant

_MOST_PAIRS = 8
# The queue's form sends this as its `decision`. It means "open", unless one of the `_TYPED` fields is filled in.
_QUEUE = "queue"
_TYPED = ("q", "purl", "cwe")

router = APIRouter()


@router.get("/t/{tenant}")
async def without_slash(reader: VisitedTenant) -> Response:
    return see_other(tenant_path(reader.name))


@router.get("/t/{tenant}/")
async def front(request: Request, reader: VisitedTenant) -> Response:
    return await reader.read(partial(_front, request, reader))


def _filters(given: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Returns the filters that an address asks for, without the page number.

    An address that only chooses an order means the queue of open conflicts. The queue's own form keeps to that queue
    too, unless the visitor has typed something to look for.
    """
    filters = [(name, value) for name, value in given if value.strip() and name != "page"]
    names = {name for name, _ in filters}
    if ("decision", _QUEUE) in filters:
        filters = [pair for pair in filters if pair != ("decision", _QUEUE)]
        return [*filters, ("decision", "open")] if names.isdisjoint(_TYPED) else filters
    if names <= {"sort", "pageSize"}:
        # An empty `decision` is the choice "Any". It is kept, so that the next page does not become the queue.
        return [*filters, ("decision", "" if "decision" in dict(given) else "open")]
    return filters


def _front(request: Request, reader: TenantReader, store: Store) -> Response:
    given = request.query_params.multi_items()
    filters, catalog, fault = _filters(given), Present(store), None
    try:
        query = search_of_pairs([*filters, *(pair for pair in given if pair[0] == "page")])
        query = query.model_copy(update={} if "page_size" in query.model_fields_set else {"page_size": PAGE_SIZE})
        found = search(store, query, sees_watches=reader.caller.has_token)
    except UsageError as error:
        query, found, fault = Search(), Found(catalog, [], 0), str(error)
    rows = [row for batch in found.pages() for row in batch]
    scores, decisions = epss_of(catalog, found.keys), decisions_of(catalog, rows)
    corrections = Corrections(catalog)
    return page(
        request,
        "front",
        400 if fault else 200,
        tenant=reader.name,
        reader=reader,
        given=dict(filters),
        filters=urlencode(filters),
        asked=query,
        fault=fault,
        total=found.total,
        is_queue=query.decision == "open" and dict(filters).keys() <= {"decision", "sort", "pageSize"},
        conflict_count=count_conflicts(catalog, query) if query.reasons else None,
        has_watches=bool(found.watches),
        only_acknowledged=ONLY_ACKNOWLEDGED,
        results=[
            (unpack_linkset(row.body), scores.get(row.key), decisions.get(row.key, []), found.watches_of(row.key))
            for row in rows
        ],
        spans_left={
            row.advisory_id: spans_left_open(
                row, decisions.get(row.key, ()), time_of(catalog), corrections.standing(row.key)
            )
            for row in rows
        },
        corrections_of=corrections.of_flaw,
        reopened_corrections=sum(corrections.stated(placed).state == "reopened" for placed in corrections.placed),
        kind_options=[(kind, kind) for kind in KINDS],
        source_options=[(source, source) for source in sorted(catalog.state.sources)],
        state=catalog.state,
        pairs=Overview(catalog.state.tally, {}, [], []).pairs()[:_MOST_PAIRS],
        feeds=feed_statuses(store, reader.worker.settings),
        epss_day=epss_day(catalog),
        rejections=count_open_rejections(store),
        notices=notices_about(catalog, catalog.state),
    )
