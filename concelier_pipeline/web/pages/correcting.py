"""Handles the form that previews and saves a correction, and serves the list of corrections and their export."""

from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from concelier_pipeline.model.addresses import flaw_path
from concelier_pipeline.model.errors import AmbiguousError, NotFoundError, NotReadyError, OutdatedError, UsageError
from concelier_pipeline.operations.correct import CorrectionRequest, correct
from concelier_pipeline.operations.correction_files import diff_of
from concelier_pipeline.queries.corrections.listing import list_corrections
from concelier_pipeline.queries.corrections.upstream import upstream_changes
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.web.pages.queue_place import QueuePlace
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, VisitedTenant, read_typed, remembering_name

_STATUSES: dict[type[Exception], int] = {
    UsageError: 400,
    AmbiguousError: 400,
    NotFoundError: 404,
    OutdatedError: 409,
    NotReadyError: 503,
}

router = APIRouter()


@router.post("/t/{tenant}/correct")
async def correct_one(request: Request, reader: SignedInTenant) -> Response:
    """Shows the preview, or saves if the form has that preview's `seen`. An error shows the form as it was typed."""
    typed = await read_typed(request)
    says, place = typed.get("says"), QueuePlace.of(typed)
    asked = CorrectionRequest(
        flaw=typed.get("advisoryId", ""),
        purl=typed.get("purl", ""),
        why=typed.get("why", ""),
        author=reader.author(typed.get("author")),
        # A range that is typed beside "not affected" is passed on too, so that it is refused and not ignored.
        range=typed.get("range", "") if says == "range" else typed.get("range") or None,
        not_affected=says == "not-affected",
        withdraw=says == "withdraw",
    )
    work = partial(correct, settings=reader.worker.settings, request=asked)
    faults: list[Exception] = []
    if typed.get("then") == "save":
        try:
            made = (await reader.write(partial(work, seen=typed.get("seen", "")))).correction
        except tuple(_STATUSES) as error:
            faults.append(error)
        else:
            parameters = urlencode({"corrected": made.id, **(place.parameters if place else {})})
            path = f"{flaw_path(reader.name, made.advisory_id)}?{parameters}#corrections"
            return remembering_name(see_other(path), typed)
    try:
        preview = await reader.write(partial(work, dry_run=True))
    except tuple(_STATUSES) as error:
        preview, faults = None, [error]
    status = next((status for kind, status in _STATUSES.items() for fault in faults if isinstance(fault, kind)), 200)
    shown = {"typed": typed, "preview": preview, "faults": list(map(str, faults)), "place": place}
    return page(request, "correct", status, tenant=reader.name, reader=reader, **shown)


@router.get("/t/{tenant}/corrections")
async def corrections(request: Request, reader: VisitedTenant, state: str = "") -> Response:
    found = await reader.read(lambda store: list_corrections(catalog_of(store), state=state or None))
    return page(request, "corrections", tenant=reader.name, corrections=found[::-1], state=state)


@router.get("/t/{tenant}/corrections/upstream")
async def upstream(
    request: Request, reader: VisitedTenant, advisory_id: Annotated[str, Query(alias="advisoryId")]
) -> Response:
    found = await reader.read(lambda store: upstream_changes(catalog_of(store), advisory_id))
    return page(request, "upstream_changes", tenant=reader.name, found=found, diff_of=diff_of)
