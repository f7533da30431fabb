"""Defines the routes that describe the server itself. None of them needs a tenant header."""

import asyncio
from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from concelier_pipeline.store.opening import list_tenants
from concelier_pipeline.web.access.route_guards import PUBLIC, CurrentCaller
from concelier_pipeline.web.api.openapi import UNAUTHORIZED, returns
from concelier_pipeline.web.api.responses import bytes_response, json_response
from concelier_pipeline.web.metrics.definitions import read_metrics, read_run_counts, skipping_if_unreadable
from concelier_pipeline.web.metrics.prometheus import prometheus_text
from concelier_pipeline.web.state import CurrentWorker

router = APIRouter()


class Health(Struct):
    status: str


@router.get("/health", dependencies=[PUBLIC], responses=returns(Health))
async def health() -> Response:
    """The process answers."""
    return json_response(Health("ok"))


@router.get("/ready", dependencies=[PUBLIC], responses=returns(Health))
async def ready(worker: CurrentWorker) -> Response:
    """The store can be reached."""
    await asyncio.to_thread(list_tenants, worker.settings)
    return json_response(Health("ready"))


@router.get("/metrics", response_class=PlainTextResponse, responses=UNAUTHORIZED)
async def metrics(caller: CurrentCaller, worker: CurrentWorker) -> Response:
    """Prometheus metrics of the caller's tenants."""
    by_tenant = {}
    tenants = await asyncio.to_thread(list_tenants, worker.settings) if caller.tenants is None else caller.tenants
    for tenant in tenants:
        with skipping_if_unreadable(tenant):
            by_tenant[tenant] = await worker.stores.read(tenant, partial(read_run_counts, worker.settings))
    worker.counts.save()
    values = await asyncio.to_thread(read_metrics, worker.settings.home, by_tenant)
    return bytes_response(prometheus_text(values), CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/openapi.json", dependencies=[PUBLIC], include_in_schema=False)
async def openapi_document(request: Request) -> Response:
    return json_response(request.app.openapi())
