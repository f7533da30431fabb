"""The application: every request passes the guard, then its query is read, then its route answers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.store.opening import UnknownTenantError
from concelier_pipeline.web.access import Guard, no_such_tenant, tenant_of
from concelier_pipeline.web.counts import RequestCounts
from concelier_pipeline.web.filler import Filler
from concelier_pipeline.web.inputs import query_reader
from concelier_pipeline.web.openapi import describe
from concelier_pipeline.web.operations import Call, Operation, Query, Worker, encoded_response
from concelier_pipeline.web.problems import explain
from concelier_pipeline.web.routes import events, history, linksets, match, monitoring, observations
from concelier_pipeline.web.stores import Stores
from concelier_pipeline.web.tokens import TokenFile

OPERATIONS = [one for group in (linksets, observations, match, history, events, monitoring) for one in group.OPERATIONS]


@cache
def _openapi_document() -> bytes:
    return canonical_json(describe(OPERATIONS))


async def _openapi(call: Call, query: Query) -> Response:
    return encoded_response(_openapi_document())


class _Endpoint:
    """Plain ASGI: FastAPI's injection of parameters would cost more than a cache hit does."""

    def __init__(self, operation: Operation, guard: Guard, worker: Worker) -> None:
        self._operation = operation
        self._guard = guard
        self._worker = worker
        self._read_query = query_reader(operation.query)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        needs, headers, token = self._operation.needs, dict(scope["headers"]), None
        try:
            token = self._guard.admit(headers, public=needs == "nothing")
            tenant = tenant_of(headers, token) if needs == "tenant" else ""
            call = Call(self._worker, scope, receive, headers, token, tenant)
            response = await self._operation.handler(call, self._read_query(scope["query_string"]))
        except UnknownTenantError:
            response = explain(no_such_tenant(token))
        except Exception as error:
            response = explain(error)
        await response(scope, receive, send)


def create_app(settings: Settings, on_loopback: bool) -> ASGIApp:
    stores, counts = Stores(settings), RequestCounts(settings.home)
    worker = Worker(settings, stores, counts, Filler(stores, counts))
    guard = Guard(TokenFile(settings.home), on_loopback)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        saving_counts = asyncio.create_task(counts.save_every_second())
        yield
        await worker.filler.finish()
        saving_counts.cancel()
        counts.close()
        stores.close()

    async def unrouted(_: Request, error: Exception) -> Response:
        return explain(error)

    # FastAPI's own documentation pages would load their scripts from a CDN.
    api = FastAPI(
        openapi_url=None, redirect_slashes=False, lifespan=lifespan, exception_handlers={HTTPException: unrouted}
    )
    for one in (*OPERATIONS, Operation("GET", "/openapi.json", "", _openapi, dict, needs="nothing")):
        api.router.routes.append(Route(one.path, _Endpoint(one, guard, worker), methods=[one.method]))
    get_linkset = _Endpoint(linksets.GET_LINKSET, guard, worker)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # The busiest route is spared the middleware and the router, which take as long as reading the cache.
        if scope.get("method") == "GET" and scope["path"].startswith(linksets.BY_ID):
            scope["path_params"] = {"advisoryId": scope["path"].removeprefix(linksets.BY_ID)}
            await get_linkset(scope, receive, send)
        else:
            await api(scope, receive, send)

    return app


# Each of uvicorn's workers finds one of these by name.
def loopback_app() -> ASGIApp:
    return create_app(load_settings(), on_loopback=True)


def exposed_app() -> ASGIApp:
    return create_app(load_settings(), on_loopback=False)
