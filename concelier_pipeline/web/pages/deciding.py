"""Handles the forms that make and withdraw decisions on one flaw, and serves the log of decisions."""

from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.operations import decide
from concelier_pipeline.operations.decision_log import Decided
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.snapshot.decisions import all_decisions
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.decision_forms import RefusedForm, rulings_of
from concelier_pipeline.web.pages.flaw import flaw_page
from concelier_pipeline.web.pages.queue_place import QueuePlace
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, VisitedTenant, read_typed, remembering_name

_PAGE_SIZE = 100

router = APIRouter()


@router.post("/t/{tenant}/decide")
async def decide_one(request: Request, reader: SignedInTenant) -> Response:
    typed = await read_typed(request)

    def write(store: Store) -> Decided:
        rulings = rulings_of(typed, reader.author(typed.get("author")))
        return decide.decide(store, [typed.get("advisoryId", "")], *rulings, seen=typed.get("seen"))

    return await _saved_or_refused(request, reader, "decide", typed, write)


@router.post("/t/{tenant}/withdraw")
async def withdraw(request: Request, reader: SignedInTenant) -> Response:
    typed = await read_typed(request)

    def write(store: Store) -> Decided:
        if (number := typed.get("decision", "")) and not (number.isdecimal() and len(number) < 10):
            raise UsageError("the form does not say which decision to withdraw")
        return decide.withdraw(
            store,
            [typed.get("advisoryId", "")],
            typed.get("reason", ""),
            typed.get("why", ""),
            reader.author(typed.get("author")),
            decision_id=int(number) if number else None,
            seen=typed.get("seen"),
        )

    return await _saved_or_refused(request, reader, "withdraw", typed, write)


async def _saved_or_refused(
    request: Request, reader: TenantReader, action: str, typed: dict[str, str], write: Callable[[Store], Decided]
) -> Response:
    """Leads to the flaw's page with the result. If the form is refused, shows that page with what was typed."""
    name, place = typed.get("advisoryId", ""), QueuePlace.of(typed)
    try:
        done = await reader.write(write)
    except (UsageError, NotFoundError, OutdatedError) as error:
        refused = RefusedForm(action, typed, str(error), 409 if isinstance(error, OutdatedError) else 400)
        return await reader.read(partial(flaw_page, request, reader, name, None, refused=refused))
    if place and typed.get("then") == "next":
        path = await reader.read(partial(place.next_path, current_key=fold(name), sees_watches=reader.caller.has_token))
    else:
        numbers = [("done", decision.id) for decision in done.decisions]
        path = f"{flaw_path(reader.name, name)}?{urlencode([*numbers, *(place.parameters.items() if place else ())])}"
    return remembering_name(see_other(path), typed)


@router.get("/t/{tenant}/next")
async def next_conflict(request: Request, reader: VisitedTenant, after: str = "") -> Response:
    if not (place := QueuePlace.of(request.query_params)):
        return see_other(tenant_path(reader.name))
    return see_other(
        await reader.read(partial(place.next_path, current_key=fold(after), sees_watches=reader.caller.has_token))
    )


@router.get("/t/{tenant}/decisions")
async def decisions(request: Request, reader: VisitedTenant, before: int | None = None, batch: str = "") -> Response:
    log = await reader.read(lambda store: all_decisions(catalog_of(store)))
    log = [(name, decision) for name, decision in reversed(log) if not batch or decision.batch == batch]
    earlier = [(name, decision) for name, decision in log if before is None or decision.id < before]
    return page(
        request,
        "decisions",
        tenant=reader.name,
        reader=reader,
        log=earlier[:_PAGE_SIZE],
        has_more=len(earlier) > _PAGE_SIZE,
        batch=batch,
        made=len(log),
        withdrawn=sum(bool(decision.withdrawal) for _, decision in log),
    )
