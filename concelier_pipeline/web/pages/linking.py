"""Serves the list of links and unlinks, and the form that previews and saves one."""

from collections.abc import Mapping
from functools import partial
from typing import cast, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.model.errors import AmbiguousError, NotFoundError, NotReadyError, OutdatedError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.operations.links.editing import EditOutcome, EditRequest, edit_membership, preview_edit
from concelier_pipeline.queries.links.listing import listed_edits
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, VisitedTenant, read_typed, remembering_name

# After one of these errors the form is shown again, with what was typed.
FORM_ERRORS = (UsageError, NotFoundError, AmbiguousError, OutdatedError, NotReadyError)
_PAGE_SIZE = 100

router = APIRouter()


def status_of(error: Exception | None) -> int:
    if isinstance(error, OutdatedError | NotReadyError):
        return 409 if isinstance(error, OutdatedError) else 503
    return 400 if error else 200


def _request_of(reader: TenantReader, typed: Mapping[str, str]) -> EditRequest:
    if (action := typed.get("action")) not in get_args(EditAction):
        raise UsageError("choose whether to link or to unlink")
    record, flaw, why = (typed.get(name, "") for name in ("record", "flaw", "why"))
    author = reader.author(typed.get("author"))
    return EditRequest(cast(EditAction, action), record, flaw, why, author, bool(typed.get("withdraw")))


async def save_typed(reader: TenantReader, typed: Mapping[str, str]) -> EditOutcome:
    """Saves a form's edit. A form always says which preview it was made on."""
    asked, seen = _request_of(reader, typed), typed.get("seen", "")
    return await reader.write(partial(edit_membership, settings=reader.worker.settings, request=asked, seen=seen))


@router.get("/t/{tenant}/links")
async def links(request: Request, reader: VisitedTenant, start: int = 0) -> Response:
    edits, start = await reader.read(lambda store: listed_edits(catalog_of(store))), max(start, 0)
    shown, more = edits[start : start + _PAGE_SIZE], start + _PAGE_SIZE if edits[start + _PAGE_SIZE :] else 0
    return page(request, "links", tenant=reader.name, reader=reader, edits=shown, more=more)


@router.get("/t/{tenant}/links/edit")
async def edit_form(request: Request, reader: SignedInTenant) -> Response:
    return await reader.read(partial(_form, request, reader, dict(request.query_params), None))


@router.post("/t/{tenant}/links/edit")
async def save_edit(request: Request, reader: SignedInTenant) -> Response:
    typed = await read_typed(request)
    try:
        edit = (await save_typed(reader, typed)).edit
    except FORM_ERRORS as error:
        return await reader.read(partial(_form, request, reader, typed, error))
    found = await reader.read(lambda store: catalog_of(store).leads_to(fold(edit.record)))
    path = flaw_path(reader.name, found[0][1]) if len(found) == 1 else f"{tenant_path(reader.name)}links"
    return remembering_name(see_other(f"{path}?{urlencode({'edited': edit.record})}"), typed)


def _form(
    request: Request, reader: TenantReader, typed: dict[str, str], error: Exception | None, store: Store
) -> Response:
    """Shows the preview with the form that saves it. `error` is why the last save was refused."""
    preview = None
    try:
        preview = preview_edit(catalog_of(store), _request_of(reader, typed)._replace(why=""))
    except FORM_ERRORS as obstacle:
        error = error or obstacle
    values = {"typed": typed, "preview": preview, "fault": error and str(error)}
    return page(request, "link_form", status_of(error), tenant=reader.name, reader=reader, **values)
