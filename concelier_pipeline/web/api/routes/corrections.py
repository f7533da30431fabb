"""Defines the routes that list, make, withdraw and export corrections."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from concelier_pipeline.model.curation import StatedCorrection
from concelier_pipeline.operations.correct import Corrected, CorrectionRequest, correct
from concelier_pipeline.queries.corrections.listing import list_corrections
from concelier_pipeline.queries.corrections.upstream import UpstreamChanges, upstream_changes
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.web.access.route_guards import CurrentTenant, TenantWithToken
from concelier_pipeline.web.api.openapi import (
    AMBIGUOUS,
    OUTDATED,
    TENANT_ERRORS,
    TOO_LARGE,
    json_body,
    returns,
    schema_reference,
)
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.bodies import read_write_request

router = APIRouter(responses=TENANT_ERRORS)


class CorrectionList(Struct):
    items: list[StatedCorrection]


class CorrectionBody(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """Give one of `range`, `notAffected` and `withdraw`. `author` counts only with the token of the sign-in link."""

    advisory_id: str
    purl: str
    range: str | None = None
    not_affected: bool = False
    withdraw: bool = False
    why: str
    author: str | None = None
    seen: str | None = None
    dry_run: bool = False


@router.get("/v1/lnm/corrections", responses=returns(CorrectionList) | AMBIGUOUS)
async def get_corrections(
    tenant: CurrentTenant,
    advisory_id: Annotated[str | None, Query(alias="advisoryId", description="Only those of this flaw.")] = None,
    state: Annotated[str | None, Query(description="standing, reopened or withdrawn.")] = None,
    as_of: AsOf = None,
) -> Response:
    """The tenant's corrections, oldest first, each with its state."""
    found = await tenant.read(lambda store: list_corrections(catalog_of(store, as_of), advisory_id, state))
    return json_response(CorrectionList(found))


@router.post(
    "/v1/lnm/corrections",
    responses=returns(Corrected) | AMBIGUOUS | OUTDATED | TOO_LARGE,
    openapi_extra=json_body(schema_reference(CorrectionBody)),
)
async def make_correction(request: Request, tenant: TenantWithToken) -> Response:
    """Previews, makes or withdraws the correction of one package, and publishes it."""
    body = await read_write_request(request, tenant, CorrectionBody)
    asked = CorrectionRequest(
        body.advisory_id, body.purl, body.why, tenant.author(body.author), body.range, body.not_affected, body.withdraw
    )
    work = partial(correct, settings=tenant.worker.settings, request=asked, seen=body.seen, dry_run=body.dry_run)
    return json_response(await tenant.write(work))


@router.get("/v1/lnm/corrections/upstream", responses=returns(UpstreamChanges) | AMBIGUOUS)
async def get_upstream_changes(
    tenant: CurrentTenant, advisory_id: Annotated[str, Query(alias="advisoryId")], as_of: AsOf = None
) -> Response:
    """Each wrong source's OSV record of one flaw, as it is and as the standing corrections would have it."""
    return json_response(await tenant.read(lambda store: upstream_changes(catalog_of(store, as_of), advisory_id)))
