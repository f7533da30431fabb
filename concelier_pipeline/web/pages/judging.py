"""Serves the form that accepts a risk or rules a flaw out, and handles the withdrawal and the export of judgments."""

from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import FormData

from concelier_pipeline.formats.vex.writing import document_bytes
from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.model.vex import JUSTIFICATIONS
from concelier_pipeline.operations.judge import Judging, judge_in_watches
from concelier_pipeline.operations.withdraw_judgments import withdraw_judgment
from concelier_pipeline.queries.judgments.export import VexFormat, export_vex
from concelier_pipeline.queries.judgments.offer import offer_of
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.responses import download_response
from concelier_pipeline.web.pages.rendering import HEADERS, page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, read_form, remembering_name, text_of

router = APIRouter()

_TYPED = ("status", "justification", "why", "expiresAt", "author")


@router.get("/t/{tenant}/watches/{name}/judge")
async def judgment_form(
    request: Request, reader: SignedInTenant, name: str, flaw: str, purl: str = "", everywhere: bool = False
) -> Response:
    return await reader.read(partial(_form, request, reader, name, flaw, purl, everywhere, None, None))


def _form(
    request: Request,
    reader: TenantReader,
    name: str,
    flaw: str,
    purl: str,
    everywhere: bool,
    submitted: FormData | None,
    error: Exception | None,
    store: Store,
) -> Response:
    offer = offer_of(store, reader.worker.settings, name, flaw, purl or None, everywhere)
    return page(
        request,
        "judge",
        200 if not error else 409 if isinstance(error, OutdatedError) else 400,
        tenant=reader.name,
        reader=reader,
        name=name,
        purl=purl,
        everywhere=everywhere,
        offer=offer,
        justifications=JUSTIFICATIONS,
        typed={field: text_of(submitted, field) if submitted else "" for field in _TYPED},
        picked=_picked(submitted) if submitted else None,
        fault=error and str(error),
    )


def _picked(form: FormData) -> dict[str, dict[str, str]]:
    """Reads the ticked boxes. Each holds, as JSON, the fingerprints of its findings by watch and by purl."""
    picked: dict[str, dict[str, str]] = {}
    for value in form.getlist("findings"):
        try:
            ticked = msgspec.json.decode(str(value), type=dict[str, dict[str, str]])
        except ValueError:
            raise UsageError("the form cannot be read") from None
        for watch, seen in ticked.items():
            picked.setdefault(watch, {}).update(seen)
    return picked


def _judging(reader: TenantReader, form: FormData) -> Judging:
    if (status := text_of(form, "status")) not in ("affected", "not_affected"):
        raise UsageError("choose whether the product is affected")
    justification = text_of(form, "justification")
    if status == "affected" and justification:
        raise UsageError("a justification says that the product is not affected. To accept the risk, choose none.")
    return Judging(
        advisory_id=text_of(form, "flaw"),
        why=text_of(form, "why"),
        author=reader.author(text_of(form, "author")),
        expires_at=text_of(form, "expiresAt") or None,
        justification=justification if status == "not_affected" else None,
    )


@router.post("/t/{tenant}/watches/{name}/judge")
async def save_judgment(request: Request, reader: SignedInTenant, name: str) -> Response:
    form, settings = await read_form(request), reader.worker.settings
    try:
        judging = _judging(reader, form)
        if not (picked := _picked(form)):
            raise UsageError("tick at least one finding")
        made = await reader.write(lambda store: judge_in_watches(store, settings, judging, list(picked), picked))
    except (UsageError, NotFoundError, OutdatedError) as error:
        shown = text_of(form, "flaw"), text_of(form, "purl"), bool(text_of(form, "everywhere"))
        return await reader.read(partial(_form, request, reader, name, *shown, form, error))
    watch = name if name in picked else next(iter(picked))
    response = see_other(f"{tenant_path(reader.name)}watches/{watch}?judged={made.id}#judgments")
    return remembering_name(response, {"author": text_of(form, "author")})


@router.post("/t/{tenant}/watches/{name}/withdraw")
async def withdraw_from_watch(request: Request, reader: SignedInTenant, name: str) -> Response:
    form = await read_form(request)
    number, why, author = text_of(form, "judgment"), text_of(form, "why"), reader.author(text_of(form, "author"))
    if not (number.isdecimal() and len(number) < 18):
        raise UsageError("the form does not say which judgment it is for")
    await reader.write(lambda store: withdraw_judgment(store, int(number), why, author, name))
    return see_other(f"{tenant_path(reader.name)}watches/{name}?judged={int(number)}#judgments")


@router.get("/t/{tenant}/watches/{name}/vex")
async def download_vex(
    reader: SignedInTenant, name: str, form: Annotated[VexFormat, Query(alias="format")] = "openvex", as_of: AsOf = None
) -> Response:
    settings = reader.worker.settings
    exported = await reader.read(lambda store: export_vex(catalog_of(store, as_of or None), settings, name, form))
    return download_response(f"{name}.{form}.json", document_bytes(exported.document), HEADERS)
