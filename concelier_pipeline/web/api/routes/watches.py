"""Defines the routes that list, show, save and delete watches."""

from functools import partial

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.operations.watch import put_watch, remove_watch
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.watches.findings import ListedWatch, listed_watches
from concelier_pipeline.queries.watches.stored import match_watch
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantWithToken, refuse_other_sites
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, TOO_LARGE, returns
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.api.routes.match import PACKAGES_BODY
from concelier_pipeline.web.api.sbom_bodies import MAX_ANSWER_BYTES, MAX_BODY_BYTES, parse_packages
from concelier_pipeline.web.bodies import read_body

router = APIRouter(responses=TENANT_ERRORS)


class Watches(Struct):
    items: list[ListedWatch]


class SavedWatch(Struct):
    name: str


@router.get("/v1/watches", responses=returns(Watches))
async def list_watches(tenant: TenantWithToken) -> Response:
    """Each watch, with its counts as of the last run."""
    return json_response(Watches(await tenant.read(listed_watches)))


@router.get("/v1/watches/{watch}", responses=returns(MatchReport) | TOO_LARGE)
async def show_watch(tenant: TenantWithToken, watch: str) -> Response:
    """A watch's findings as of now."""
    settings = tenant.worker.settings
    return json_response(await tenant.read(lambda store: match_watch(store, settings, watch, MAX_ANSWER_BYTES)))


@router.put("/v1/watches/{watch}", responses=returns(SavedWatch) | TOO_LARGE, openapi_extra=PACKAGES_BODY)
async def add_watch(request: Request, tenant: TenantWithToken, watch: str) -> Response:
    """Watches an SBOM, or changes a watch. A key that the body leaves out stays as it is.

    `vex` as a list replaces the watch's documents, and leaves its judgments in place. By name, it changes
    only those named, and null withdraws one.
    """
    refuse_other_sites(request)

    def save(body: bytes, store: Store) -> None:
        author, given = tenant.author(), parse_packages(body)
        if given.purls:
            raise UsageError("a watch takes an SBOM, and not `purls`")
        put_watch(store, watch, given.sbom, given.documents, author, given.product, replace_vex=given.is_list)

    await tenant.write(partial(save, await read_body(request, MAX_BODY_BYTES)))
    return json_response(SavedWatch(watch))


@router.delete("/v1/watches/{watch}", responses=returns(SavedWatch))
async def delete_watch(request: Request, tenant: TenantWithToken, watch: str) -> Response:
    """Stops watching. The next run closes its findings."""
    refuse_other_sites(request)
    await tenant.write(lambda store: remove_watch(store, watch, tenant.author()))
    return json_response(SavedWatch(watch))
