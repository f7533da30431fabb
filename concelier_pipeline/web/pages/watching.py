"""Serves the pages of watched products."""

from functools import partial

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import NotFoundError, TooLargeError
from concelier_pipeline.operations.watch import put_watch, remove_watch
from concelier_pipeline.queries.watches.findings import listed_watches
from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError, uploaded_documents
from concelier_pipeline.queries.watches.stored import match_watch, watch_row
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.sbom_bodies import MAX_ANSWER_BYTES, MAX_BODY_BYTES
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, files_of, read_form, text_of

router = APIRouter()


@router.get("/t/{tenant}/watches")
async def watches(request: Request, reader: SignedInTenant) -> Response:
    return page(request, "watches", tenant=reader.name, reader=reader, watches=await reader.read(listed_watches))


@router.get("/t/{tenant}/watches/{name}")
async def watch(request: Request, reader: SignedInTenant, name: str) -> Response:
    return await reader.read(partial(_watch, request, reader, name))


def _watch(request: Request, reader: TenantReader, name: str, store: Store) -> Response:
    values = {
        "tenant": reader.name,
        "reader": reader,
        "watch": watch_row(store, name),
        "vex": uploaded_documents(store, name),
    }
    try:
        report, fault = match_watch(store, reader.worker.settings, name, MAX_ANSWER_BYTES), None
    except (NotFoundError, TooLargeError, DamagedWatchError) as error:
        report, fault = None, str(error)
    return page(request, "watch", 200, report=report, fault=fault, **values)


@router.post("/t/{tenant}/watches")
async def save_watch(request: Request, reader: SignedInTenant) -> Response:
    form, author = await read_form(request, MAX_BODY_BYTES), reader.author()
    name, sboms, documents = text_of(form, "name"), await files_of(form, "sbom"), await files_of(form, "vex")
    withdrawn = dict.fromkeys(filter(None, [text_of(form, "withdraw")]))
    if text_of(form, "remove"):
        await reader.write(lambda store: remove_watch(store, name, author))
        return see_other(f"{tenant_path(reader.name)}watches")
    await reader.write(
        lambda store: put_watch(store, name, next(iter(sboms.values()), None), withdrawn | documents, author)
    )
    return see_other(f"{tenant_path(reader.name)}watches/{name}")
