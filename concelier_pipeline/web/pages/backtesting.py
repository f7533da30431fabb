"""Serves the page of a back-test. The check page links to it, with the same parameters."""

from functools import partial

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.queries.match.typed import read_typed
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.sbom_bodies import MAX_ANSWER_BYTES, sbom_within_limit
from concelier_pipeline.web.pages import uploads
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import VisitedTenant

router = APIRouter()


@router.get("/t/{tenant}/backtest")
async def backtest_page(
    request: Request, reader: VisitedTenant, packages: str = "", sbom: str = "", as_of: AsOf = None
) -> Response:
    if sbom:
        reader.require_token()
    elif not packages.split():
        return see_other(f"{tenant_path(reader.name)}check")
    return await reader.read(partial(_backtest, request, reader, packages, sbom, as_of or None))


def _backtest(
    request: Request, reader: TenantReader, typed: str, upload: str, as_of: str | None, store: Store
) -> Response:
    settings = reader.worker.settings
    sboms = [sbom_within_limit(uploads.kept(settings.home, reader.name, upload), "the SBOM")] if upload else []
    purls, unreadable = read_typed(typed)
    report = backtest(catalog_of(store, as_of), settings, purls, [*sboms, *unreadable], MAX_ANSWER_BYTES)
    return page(request, "backtest", tenant=reader.name, as_of=as_of, report=report, check_query=request.url.query)
