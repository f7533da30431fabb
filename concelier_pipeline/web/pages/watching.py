"""Serves the pages that show watched products: the list, one watch, its history and SBOMs, and the search."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from concelier_pipeline.model.errors import NotFoundError, TooLargeError, UsageError
from concelier_pipeline.queries.judgments.listing import judgments_of_watch
from concelier_pipeline.queries.watches.history import watch_history
from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError
from concelier_pipeline.queries.watches.listing import listed_watches, removed_watches
from concelier_pipeline.queries.watches.stored import kept_sbom, match_watch, watch_row_at
from concelier_pipeline.queries.watches.uploads import uploaded_files
from concelier_pipeline.queries.watches.where import where
from concelier_pipeline.snapshot.catalog import asked_time, catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.responses import download_response
from concelier_pipeline.web.api.sbom_bodies import MAX_ANSWER_BYTES
from concelier_pipeline.web.pages.rendering import HEADERS, page
from concelier_pipeline.web.pages.visitors import SignedInTenant

_STEPS_ON_A_WATCH, _STEPS_IN_A_HISTORY = 3, 50

router = APIRouter()


@router.get("/t/{tenant}/watches")
async def watches(request: Request, reader: SignedInTenant) -> Response:
    def read(store: Store) -> Response:
        listed, removed = listed_watches(store, reader.worker.settings), removed_watches(store)
        return page(request, "watches", tenant=reader.name, reader=reader, watches=listed, removed=removed)

    return await reader.read(read)


@router.get("/t/{tenant}/where")
async def search_watches(request: Request, reader: SignedInTenant, q: str = "") -> Response:
    def read(store: Store) -> Response:
        show = partial(page, request, "where", tenant=reader.name, asked=q)
        try:
            answer = where(catalog_of(store), reader.worker.settings, q) if q.strip() else None
        except (UsageError, NotFoundError) as error:
            return show(400 if isinstance(error, UsageError) else 404, answer=None, fault=str(error))
        return show(answer=answer, fault=None)

    return await reader.read(read)


@router.get("/t/{tenant}/watches/{name}")
async def watch(
    request: Request,
    reader: SignedInTenant,
    name: str,
    as_of: Annotated[str, Query(alias="asOf")] = "",
    saved: int | None = None,
    judged: int = 0,
) -> Response:
    """`saved` and `judged` are the numbers of the change or the judgment that the visitor has just made."""
    return await reader.read(partial(_watch, request, reader, name, as_of or None, saved, judged))


def _watch(
    request: Request, reader: TenantReader, name: str, as_of: str | None, saved: int | None, judged: int, store: Store
) -> Response:
    history = watch_history(store, name, _STEPS_ON_A_WATCH)
    values: dict[str, Any] = {"watch": None, "files": None, "report": None, "judgments": [], "fault": None}
    until = None
    try:
        catalog = catalog_of(store, as_of)
        until = asked_time(catalog)
        if as_of or history.is_watched:
            values["watch"], values["files"] = watch_row_at(catalog, name), uploaded_files(store, name, until)
            report = match_watch(store, reader.worker.settings, name, MAX_ANSWER_BYTES, as_of)
            values |= {"report": report, "judgments": judgments_of_watch(store, name, report, until)}
    except (NotFoundError, TooLargeError, DamagedWatchError) as error:
        values["fault"] = str(error)
    asked = {"as_of": as_of, "until": until, "saved": saved, "judged": judged}
    return page(request, "watch", 200, tenant=reader.name, reader=reader, history=history, **asked, **values)


@router.get("/t/{tenant}/watches/{name}/history")
async def history(request: Request, reader: SignedInTenant, name: str, steps: int = _STEPS_IN_A_HISTORY) -> Response:
    found = await reader.read(lambda store: watch_history(store, name, steps))
    return page(request, "watch_history", tenant=reader.name, reader=reader, history=found)


@router.get("/t/{tenant}/watches/{name}/sboms/{number}")
async def download_sbom(reader: SignedInTenant, name: str, number: int) -> Response:
    sbom = await reader.read(lambda store: kept_sbom(store, name, number))
    return download_response(sbom.file, sbom.data, HEADERS)
