"""Serves the scoreboard's page."""

from functools import partial

from fastapi import APIRouter, Request, Response

from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import load_state
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.pages.rendering import page
from concelier_pipeline.web.pages.visitors import VisitedTenant

router = APIRouter()


@router.get("/t/{tenant}/scoreboard")
async def scoreboard(request: Request, reader: VisitedTenant, as_of: AsOf = None) -> Response:
    return await reader.read(partial(_scoreboard, request, reader, as_of or None))


def _scoreboard(request: Request, reader: TenantReader, as_of: str | None, store: Store) -> Response:
    # Arrow is slow to import, and no other page needs it.
    from concelier_pipeline.queries.stored_scoreboard import stored_scoreboard

    catalog = catalog_of(store, as_of)
    lines = stored_scoreboard(catalog)
    by_pair = {(line.source, line.other): line for line in lines}
    pairs = [(line, by_pair[line.other, line.source]) for line in lines if line.other and line.source < line.other]
    return page(
        request,
        "scoreboard",
        tenant=reader.name,
        as_of=as_of,
        day=catalog.moment.at[:10] if catalog.moment else "",
        sources=[line for line in lines if not line.other],
        pairs=sorted(pairs, key=lambda pair: (-pair[0].compared, -pair[0].flaws)),
        notices=notices_about(catalog, load_state(store)),
    )
