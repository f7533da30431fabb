"""Defines the routes that check packages or an SBOM against a tenant's advisories."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.queries.backtest.report import BacktestReport
from concelier_pipeline.queries.gate.checking import CheckRequest, check
from concelier_pipeline.queries.gate.result import GateRule
from concelier_pipeline.queries.gate.sent_files import SentFiles
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.match.sarif import sarif_of
from concelier_pipeline.queries.match.sarif_locations import SourceFile
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import CurrentTenant, TenantReader
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, TOO_LARGE, json_body, returns, schema_reference
from concelier_pipeline.web.api.parameters import AskedGate, AsOf
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.api.sbom_bodies import (
    MAX_ANSWER_BYTES,
    MAX_BODY_BYTES,
    Given,
    Packages,
    parse_packages,
    parse_packages_or_files,
    require_few_components,
    sbom_within_limit,
)
from concelier_pipeline.web.bodies import read_body

router = APIRouter(responses=TENANT_ERRORS)

PACKAGES_BODY = json_body({"anyOf": [schema_reference(Packages), {"type": "object"}]})
_MATCH_BODY = json_body({"anyOf": [schema_reference(Packages), schema_reference(SentFiles), {"type": "object"}]})
_Watch = Annotated[str | None, Query(description="Applies this watch's judgments and product. It needs a token.")]


class Sarif(Struct):
    """SARIF 2.1.0."""

    version: str
    runs: list[dict[str, Any]]


@router.post("/v1/lnm/match", responses=returns(MatchReport) | TOO_LARGE, openapi_extra=_MATCH_BODY)
async def match_packages(
    request: Request, tenant: CurrentTenant, rule: AskedGate, as_of: AsOf = None, watch: _Watch = None
) -> Response:
    """The flaws that affect some purls or CPEs, or the components of a CycloneDX or SPDX document, and who says so.

    With `failOn`, `gate.passed` tells whether they pass. The status is 200 either way.
    """
    body = await _body(request, tenant, watch)
    return json_response(await tenant.read(partial(_report, body, as_of, watch, rule, tenant.worker.settings)))


@router.post("/v1/lnm/match/sarif", responses=returns(Sarif) | TOO_LARGE, openapi_extra=_MATCH_BODY)
async def match_as_sarif(
    request: Request,
    tenant: CurrentTenant,
    rule: AskedGate,
    as_of: AsOf = None,
    watch: _Watch = None,
    path: str = "sbom",
) -> Response:
    """The same, as SARIF. `path` is where the SBOM lies in your repository."""
    body = await _body(request, tenant, watch)
    report = partial(_report, body, as_of, watch, rule, tenant.worker.settings)
    return json_response(await tenant.read(lambda store: sarif_of(report(store), [SourceFile(path, body)])))


@router.post("/v1/lnm/backtest", responses=returns(BacktestReport) | TOO_LARGE, openapi_extra=PACKAGES_BODY)
async def backtest_packages(request: Request, tenant: CurrentTenant, as_of: AsOf = None) -> Response:
    """For each flaw of some purls or of an SBOM: when each source first called the version affected."""
    body = await read_body(request, MAX_BODY_BYTES)
    return json_response(await tenant.read(partial(_backtest, body, as_of, tenant.worker.settings)))


async def _body(request: Request, tenant: TenantReader, watch: str | None) -> bytes:
    """Reads the body of a match. A watch's judgments and findings are private, so to name one needs a token."""
    if watch is not None:
        tenant.require_token()
    return await read_body(request, MAX_BODY_BYTES)


def _sboms(given: Given, body: bytes) -> list[Sbom]:
    name = "the body has no `purls`, so it was read as an SBOM"
    return [] if given.purls else [sbom_within_limit(given.sbom or body, name)]


def _backtest(body: bytes, as_of: str | None, settings: Settings, store: Store) -> BacktestReport:
    given = parse_packages(body)
    if given.documents or given.product:
        raise UsageError("a back-test tells what the sources said, so it takes no `vex` or `product`")
    return backtest(catalog_of(store, as_of), settings, given.purls, _sboms(given, body), MAX_ANSWER_BYTES)


def _report(
    body: bytes, as_of: str | None, watch: str | None, rule: GateRule | None, settings: Settings, store: Store
) -> MatchReport:
    given = parse_packages_or_files(body)
    if isinstance(given, Given):
        asked = CheckRequest(given.purls, _sboms(given, body), given.vex, watch, rule)
    elif given.purls or given.sbom_files or watch is not None:
        asked = CheckRequest(given.purls, given.sboms(), given.vex(), watch, rule)
        require_few_components(asked.sboms)
    else:
        raise UsageError("give a purl, an SBOM or a watch")
    return check(catalog_of(store, as_of), settings, asked, MAX_ANSWER_BYTES)
