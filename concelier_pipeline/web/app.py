"""Creates the FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI

from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.web.api.openapi import COMMON_ERRORS, ConcelierApi
from concelier_pipeline.web.api.routes import (
    corrections,
    decisions,
    events,
    history,
    judgments,
    links,
    linksets,
    match,
    monitoring,
    observations,
    osv,
    search,
    watches,
)
from concelier_pipeline.web.exception_handlers import add_exception_handlers
from concelier_pipeline.web.pages import (
    backtesting,
    batch_deciding,
    checking,
    correcting,
    deciding,
    duplicates,
    flaw,
    front,
    judging,
    linking,
    scoreboard,
    signing_in,
    watch_forms,
    watching,
)
from concelier_pipeline.web.state import WorkerState


def create_app(settings: Settings, on_loopback: bool) -> FastAPI:
    app = ConcelierApi(
        title="Concelier pipeline",
        version=version("concelier-pipeline"),
        lifespan=WorkerState(settings, on_loopback).lifespan,
        responses=COMMON_ERRORS,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        # FastAPI's own route would skip the Host check, and its documentation pages load scripts from a CDN.
        openapi_url=None,
        # FastAPI would otherwise look for a global OpenTelemetry provider on every request, and we set none.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    add_exception_handlers(app)
    # Routers are tried in order, so the busiest comes first.
    for module in (
        linksets,
        search,
        observations,
        match,
        history,
        decisions,
        corrections,
        links,
        watches,
        judgments,
        events,
        monitoring,
    ):
        app.include_router(module.router)
    # The pages are left out of the OpenAPI document. So are the OSV routes, because OSV.dev describes that API.
    for module in (
        osv,
        front,
        flaw,
        checking,
        backtesting,
        scoreboard,
        deciding,
        linking,
        duplicates,
        batch_deciding,
        correcting,
        watch_forms,
        watching,
        judging,
        signing_in,
    ):
        app.include_router(module.router, include_in_schema=False)
    return app


# Each uvicorn worker imports one of the next functions by name, so the functions can take no arguments.
def loopback_app() -> FastAPI:
    return create_app(load_settings(), on_loopback=True)


def exposed_app() -> FastAPI:
    return create_app(load_settings(), on_loopback=False)
