"""Handles the forms that make and withdraw decisions, and serves the log of decisions."""

from functools import partial
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.operations import decide
from concelier_pipeline.queries.search.filters import search_of_pairs
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.snapshot.decisions import all_decisions
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, VisitedTenant, read_form, text_of

_PAGE_SIZE = 100

router = APIRouter()


def _ruling(reader: TenantReader, form: FormData) -> decide.Ruling:
    # The choice is "KIND SOURCE SCORER". The scorer comes last because its name may contain spaces; a source's may not.
    kind, _, followed = text_of(form, "choice").partition(" ")
    source, _, scorer = followed.partition(" ")
    return decide.Ruling(
        reason=text_of(form, "reason"),
        why=text_of(form, "why"),
        author=reader.author(text_of(form, "author")),
        prefer=source or None,
        acknowledge=kind == "acknowledge",
        scorer=scorer or None,
        expires_at=text_of(form, "expiresAt") or None,
    )


@router.post("/t/{tenant}/decide")
async def decide_one(request: Request, reader: SignedInTenant) -> Response:
    form = await read_form(request)
    name, ruling = text_of(form, "advisoryId"), _ruling(reader, form)
    await reader.write(partial(decide.decide, names=[name], ruling=ruling, seen=text_of(form, "seen")))
    return see_other(f"{flaw_path(reader.name, name)}#{ruling.reason}")


@router.post("/t/{tenant}/decide-all")
async def decide_all(request: Request, reader: SignedInTenant) -> Response:
    form = await read_form(request)
    search, expected = search_of_pairs(parse_qsl(text_of(form, "filters"))), text_of(form, "expected")
    if not (expected.isdecimal() and len(expected) < 10):
        raise UsageError("the form does not say how many conflicts it was for")
    ruling = _ruling(reader, form)
    made = await reader.write(partial(decide.decide_matching, asked=search, ruling=ruling, expected=int(expected)))
    outcome = urlencode({"made": len(made.decisions), "skipped": len(made.skipped)})
    return see_other(f"{tenant_path(reader.name)}decisions?{outcome}")


@router.post("/t/{tenant}/withdraw")
async def withdraw(request: Request, reader: SignedInTenant) -> Response:
    form = await read_form(request)
    name, reason, author = text_of(form, "advisoryId"), text_of(form, "reason"), reader.author(text_of(form, "author"))
    await reader.write(lambda store: decide.withdraw(store, [name], reason, text_of(form, "why"), author))
    return see_other(f"{flaw_path(reader.name, name)}#decisions")


@router.get("/t/{tenant}/decisions")
async def decisions(
    request: Request, reader: VisitedTenant, before: int | None = None, made: int | None = None, skipped: int = 0
) -> Response:
    log = await reader.read(lambda store: all_decisions(catalog_of(store)))
    earlier = [(name, decision) for name, decision in reversed(log) if before is None or decision.id < before]
    shown, has_more = earlier[:_PAGE_SIZE], len(earlier) > _PAGE_SIZE
    return page(request, "decisions", tenant=reader.name, log=shown, has_more=has_more, made=made, skipped=skipped)
