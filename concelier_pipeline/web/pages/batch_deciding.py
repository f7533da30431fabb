"""Handles the forms that decide all the conflicts of a search, and that undo such a batch.

Each form first leads to a preview. Only the preview's own form has `seen`, and saves.
"""

from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import OutdatedError, UsageError
from concelier_pipeline.operations import decide
from concelier_pipeline.operations.decision_log import Decided
from concelier_pipeline.queries.search.filters import search_of_pairs
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.decision_forms import rulings_of
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, read_typed, remembering_name

router = APIRouter()

# Takes the store, `seen`, and whether this is a dry run.
_BatchWork = Callable[[Store, str | None, bool], Decided]


@router.post("/t/{tenant}/decide-all")
async def decide_all(request: Request, reader: SignedInTenant) -> Response:
    typed = await read_typed(request)

    def work(store: Store, seen: str | None, dry_run: bool) -> Decided:
        ruling, *_ = rulings_of(typed, reader.author(typed.get("author")))
        search = search_of_pairs(parse_qsl(typed.get("filters", "")))
        return decide.decide_matching(store, search, ruling, seen, dry_run)

    return await _previewed_or_saved(request, reader, "decide-all", typed, work)


@router.post("/t/{tenant}/undo-batch")
async def undo_batch(request: Request, reader: SignedInTenant) -> Response:
    typed = await read_typed(request)

    def work(store: Store, seen: str | None, dry_run: bool) -> Decided:
        why, author = typed.get("why", ""), reader.author(typed.get("author"))
        return decide.undo_batch(store, typed.get("batch", ""), why, author, seen=seen, dry_run=dry_run)

    return await _previewed_or_saved(request, reader, "undo-batch", typed, work)


async def _previewed_or_saved(
    request: Request, reader: TenantReader, action: str, typed: dict[str, str], work: _BatchWork
) -> Response:
    show = partial(page, request, "batch", tenant=reader.name, reader=reader, action=action, typed=typed)
    status, fault = 200, None
    try:
        if seen := typed.get("seen"):
            try:
                saved = await reader.write(lambda store: work(store, seen, False))
                path = f"{tenant_path(reader.name)}decisions?{urlencode({'batch': saved.batch or seen})}"
                return remembering_name(see_other(path), typed)
            except OutdatedError as error:
                status, fault = 409, str(error)
        preview = await reader.write(lambda store: work(store, None, True))
    except UsageError as error:
        return show(status=400, fault=str(error), preview=None)
    return remembering_name(show(status=status, fault=fault, preview=preview), typed)
