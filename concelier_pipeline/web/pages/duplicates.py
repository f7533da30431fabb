"""Serves the queue of suggested duplicates, one pair at a time."""

from functools import partial
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.ids import fold
from concelier_pipeline.operations.links.review import review_at
from concelier_pipeline.queries.links.duplicates import duplicate_queue
from concelier_pipeline.queries.links.listing import listed_edits
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.linking import FORM_ERRORS, save_typed, status_of
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, VisitedTenant, read_typed, remembering_name

router = APIRouter()


@router.get("/t/{tenant}/duplicates")
async def queue(
    request: Request, reader: VisitedTenant, place: str = "", record: str = "", edited: str = ""
) -> Response:
    def read(store: Store) -> Response:
        found = duplicate_queue(catalog_of(store)).find(record) if record else []
        typed = {"place": found[0].place if found else place, "record": record, "edited": edited}
        return _queue_page(request, reader, typed, None, store)

    return await reader.read(read)


@router.post("/t/{tenant}/duplicates")
async def settle(request: Request, reader: SignedInTenant) -> Response:
    typed = await read_typed(request)
    # Each button's value is its action, followed by the code of that action's preview.
    action, _, seen = typed.get("choice", "").partition(" ")
    try:
        outcome = await save_typed(reader, typed | {"action": action, "seen": seen})
    except FORM_ERRORS as error:
        return await reader.read(partial(_queue_page, request, reader, typed, error))
    then = urlencode({"place": typed.get("place", ""), "edited": outcome.edit.record})
    return remembering_name(see_other(f"{tenant_path(reader.name)}duplicates?{then}"), typed)


def _queue_page(
    request: Request, reader: TenantReader, typed: dict[str, str], error: Exception | None, store: Store
) -> Response:
    catalog, place, edited = catalog_of(store), typed.get("place", ""), typed.get("edited")
    review = review_at(catalog, place, with_previews=reader.may_write)
    is_same_pair = bool(review and review.pair.place == place)
    return page(
        request,
        "duplicates",
        status_of(error),
        tenant=reader.name,
        reader=reader,
        review=review,
        fault=error and str(error),
        # The form keeps the typed reason only if the page still shows the pair that the reason was typed for.
        typed=typed if is_same_pair else {},
        missing="" if is_same_pair else typed.get("record"),
        last_edit=listed_edits(catalog, names=[fold(edited)])[:1] if edited else [],
    )
