"""Defines the routes that list, search, show, change and delete watches."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.operations.watch import put_watch, remove_watch
from concelier_pipeline.operations.watch_log import SavedWatch
from concelier_pipeline.operations.watch_undo import undo_change
from concelier_pipeline.queries.gate.checking import CheckRequest, check
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.watches.history import DEFAULT_STEPS, WatchHistory, watch_history
from concelier_pipeline.queries.watches.listing import ListedWatch, listed_watches
from concelier_pipeline.queries.watches.stored import kept_sbom
from concelier_pipeline.queries.watches.where import WhereAnswer, where
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantWithToken, refuse_other_sites
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, TOO_LARGE, Responses, returns
from concelier_pipeline.web.api.parameters import AskedGate, AsOf
from concelier_pipeline.web.api.responses import download_response, json_response
from concelier_pipeline.web.api.routes.match import PACKAGES_BODY
from concelier_pipeline.web.api.sbom_bodies import MAX_ANSWER_BYTES, MAX_BODY_BYTES, parse_packages
from concelier_pipeline.web.bodies import read_body

router = APIRouter(responses=TENANT_ERRORS)

_FILE: Responses = {200: {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


class Watches(Struct):
    items: list[ListedWatch]


@router.get("/v1/watches", responses=returns(Watches))
async def list_watches(tenant: TenantWithToken) -> Response:
    """Each watch, with its counts."""
    return json_response(Watches(await tenant.read(lambda store: listed_watches(store, tenant.worker.settings))))


@router.get("/v1/where", responses=returns(WhereAnswer))
async def search_watches(
    tenant: TenantWithToken,
    q: Annotated[str, Query(description="A package's name or part of it, a purl, a CPE, or any id of a flaw.")],
) -> Response:
    """The watched products that have a package or a flaw, and those that could not be checked."""
    return json_response(await tenant.read(lambda store: where(catalog_of(store), tenant.worker.settings, q)))


@router.get("/v1/watches/{watch}", responses=returns(MatchReport) | TOO_LARGE)
async def show_watch(tenant: TenantWithToken, watch: str, rule: AskedGate, as_of: AsOf = None) -> Response:
    """A watch's findings as of now, or with the SBOM, judgments and advisories of the time `asOf`."""
    settings, asked = tenant.worker.settings, CheckRequest(watch=watch, rule=rule)
    return json_response(
        await tenant.read(lambda store: check(catalog_of(store, as_of), settings, asked, MAX_ANSWER_BYTES))
    )


@router.get("/v1/watches/{watch}/history", responses=returns(WatchHistory))
async def show_watch_history(
    tenant: TenantWithToken,
    watch: str,
    limit: Annotated[int, Query(description="The number of steps, from the newest.")] = DEFAULT_STEPS,
) -> Response:
    """Who changed a watch, and what each new SBOM or run opened, changed and closed."""
    return json_response(await tenant.read(lambda store: watch_history(store, watch, limit)))


@router.get("/v1/watches/{watch}/sboms/{number}", response_class=Response, responses=_FILE)
async def get_watch_sbom(tenant: TenantWithToken, watch: str, number: int) -> Response:
    """The SBOM that was in force after the change with this number, byte for byte as it was given."""
    return download_response(*await tenant.read(lambda store: kept_sbom(store, watch, number)))


@router.put("/v1/watches/{watch}", responses=returns(SavedWatch) | TOO_LARGE, openapi_extra=PACKAGES_BODY)
async def add_watch(
    request: Request,
    tenant: TenantWithToken,
    watch: str,
    file: Annotated[str | None, Query(description="The name of the SBOM's file, for the history.")] = None,
) -> Response:
    """Watches an SBOM, or changes a watch. A key that the body leaves out stays as it is.

    `vex` as a list replaces the watch's documents, and leaves its judgments in place. By name, it changes
    only those named, and null withdraws one.
    """
    refuse_other_sites(request)

    def save(body: bytes, store: Store) -> SavedWatch:
        author, given = tenant.author(), parse_packages(body)
        if given.purls:
            raise UsageError("a watch takes an SBOM, and not `purls`")
        return put_watch(store, watch, given.sbom, given.documents, author, given.product, given.is_list, file)

    return json_response(await tenant.write(partial(save, await read_body(request, MAX_BODY_BYTES))))


@router.delete("/v1/watches/{watch}", responses=returns(SavedWatch))
async def delete_watch(request: Request, tenant: TenantWithToken, watch: str) -> Response:
    """Stops watching. The next run closes its findings."""
    refuse_other_sites(request)
    return json_response(await tenant.write(lambda store: remove_watch(store, watch, tenant.author())))


@router.post("/v1/watches/{watch}/undo", responses=returns(SavedWatch))
async def undo_watch_change(
    request: Request,
    tenant: TenantWithToken,
    watch: str,
    change: Annotated[int | None, Query(description="Gives 409 unless this is the change to be undone.")] = None,
) -> Response:
    """Undoes the latest change that is not yet undone: a new SBOM or VEX file, or the watch's removal."""
    refuse_other_sites(request)
    return json_response(await tenant.write(lambda store: undo_change(store, watch, tenant.author(), change)))
