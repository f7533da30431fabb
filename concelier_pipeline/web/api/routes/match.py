"""Defines the routes that check packages or an SBOM against a tenant's advisories."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.queries.backtest.report import BacktestReport
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.sarif import SourceFile, sarif_of
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import CurrentTenant
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, TOO_LARGE, json_body, returns, schema_reference
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.api.sbom_bodies import (
    MAX_ANSWER_BYTES,
    MAX_BODY_BYTES,
    Given,
    Packages,
    parse_packages,
    sbom_within_limit,
)
from concelier_pipeline.web.bodies import read_body

router = APIRouter(responses=TENANT_ERRORS)

PACKAGES_BODY = json_body({"anyOf": [schema_reference(Packages), {"type": "object"}]})


class Sarif(Struct):
    """SARIF 2.1.0."""

    version: str
    runs: list[dict[str, Any]]


@router.post("/v1/lnm/match", responses=returns(MatchReport) | TOO_LARGE, openapi_extra=PACKAGES_BODY)
async def match_packages(request: Request, tenant: CurrentTenant, as_of: AsOf = None) -> Response:
    """The flaws that affect some purls or CPEs, or the components of a CycloneDX or SPDX document, and who says so."""
    body = await read_body(request, MAX_BODY_BYTES)
    return json_response(await tenant.read(partial(_report, body, as_of, tenant.worker.settings)))


@router.post("/v1/lnm/match/sarif", responses=returns(Sarif) | TOO_LARGE, openapi_extra=PACKAGES_BODY)
async def match_as_sarif(request: Request, tenant: CurrentTenant, as_of: AsOf = None, path: str = "sbom") -> Response:
    """The same, as SARIF. `path` is where the SBOM lies in your repository."""
    body, settings = await read_body(request, MAX_BODY_BYTES), tenant.worker.settings
    return json_response(
        await tenant.read(lambda store: sarif_of(_report(body, as_of, settings, store), [SourceFile(path, body)]))
    )


@router.post("/v1/lnm/backtest", responses=returns(BacktestReport) | TOO_LARGE, openapi_extra=PACKAGES_BODY)
async def backtest_packages(request: Request, tenant: CurrentTenant, as_of: AsOf = None) -> Response:
    """For each flaw of some purls or of an SBOM: when each source first called the version affected."""
    body = await read_body(request, MAX_BODY_BYTES)
    return json_response(await tenant.read(partial(_backtest, body, as_of, tenant.worker.settings)))


def _packages(body: bytes) -> tuple[Given, list[Sbom]]:
    given, name = parse_packages(body), "the body has no `purls`, so it was read as an SBOM"
    return given, [] if given.purls else [sbom_within_limit(given.sbom or body, name)]


def _backtest(body: bytes, as_of: str | None, settings: Settings, store: Store) -> BacktestReport:
    given, sboms = _packages(body)
    if given.documents or given.product:
        raise UsageError("a back-test tells what the sources said, so it takes no `vex` or `product`")
    return backtest(catalog_of(store, as_of), settings, given.purls, sboms, MAX_ANSWER_BYTES)


def _report(body: bytes, as_of: str | None, settings: Settings, store: Store) -> MatchReport:
    given, sboms = _packages(body)
    return match(catalog_of(store, as_of), settings, given.purls, sboms, MAX_ANSWER_BYTES, given.vex)
