"""The application: every request passes the guard, then its query is read, then its route answers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from concelier_pipeline.api.access import Guard, no_such_tenant, tenant_of
from concelier_pipeline.api.counts import Counts
from concelier_pipeline.api.filler import Filler
from concelier_pipeline.api.inputs import query_reader
from concelier_pipeline.api.openapi import describe
from concelier_pipeline.api.operations import Call, Operation, Query, Worker, encoded_response
from concelier_pipeline.api.problems import Refusal, explain
from concelier_pipeline.api.routes import events, history, linksets, match, monitoring, observations
from concelier_pipeline.api.stores import Stores
from concelier_pipeline.api.tokens import TokenFile
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.store.opening import UnknownTenantError

# Routes are tried in order, so the busiest come first.
OPERATIONS = [one for group in (linksets, observations, match, history, events, monitoring) for one in group.OPERATIONS]


@cache
def _openapi_document() -> bytes:
    return canonical_json(describe(OPERATIONS))


async def _openapi(call: Call, query: Query) -> Response:
    return encoded_response(_openapi_document())


def _endpoint(operation: Operation, guard: Guard, worker: Worker) -> Callable[[Request], Awaitable[Response]]:
    read_query = query_reader(operation.query)

    async def endpoint(request: Request) -> Response:
        headers = dict(request.scope["headers"])
        token = guard.admit(headers, public=operation.needs == "nothing")
        tenant = tenant_of(headers, token) if operation.needs == "tenant" else ""
        query = read_query(request.scope["query_string"])
        try:
            return await operation.handler(Call(worker, request, headers, token, tenant), query)
        except UnknownTenantError:
            raise no_such_tenant(token) from None

    return endpoint


def create_app(settings: Settings, on_loopback: bool) -> FastAPI:
    stores, counts = Stores(settings), Counts(settings.home)
    worker = Worker(settings, stores, counts, Filler(stores, counts))
    guard = Guard(TokenFile(settings.home), on_loopback)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await worker.filler.finish()
        stores.close()

    # FastAPI's own documentation pages would load their scripts from a CDN.
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((Refusal, ConcelierError, HTTPException, Exception), explain),
    )
    # Plain routes: FastAPI's injection of parameters would cost more than a cache hit does.
    for one in (*OPERATIONS, Operation("GET", "/openapi.json", "", _openapi, dict, needs="nothing")):
        app.add_route(one.path, _endpoint(one, guard, worker), [one.method])
    return app


# Each of uvicorn's workers finds one of these by name.
def loopback_app() -> FastAPI:
    return create_app(load_settings(), on_loopback=True)


def exposed_app() -> FastAPI:
    return create_app(load_settings(), on_loopback=False)
