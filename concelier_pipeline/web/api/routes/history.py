"""Defines the route that returns a flaw's timeline."""

from fastapi import APIRouter, Response

from concelier_pipeline.queries.history.entries import History
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.web.access.route_guards import CurrentTenant
from concelier_pipeline.web.api.openapi import AMBIGUOUS, TENANT_ERRORS, returns
from concelier_pipeline.web.api.parameters import AdvisoryId, AsOf
from concelier_pipeline.web.api.responses import json_response

router = APIRouter(responses=TENANT_ERRORS)


@router.get("/v1/lnm/history/{advisoryId:path}", responses=returns(History) | AMBIGUOUS)
async def get_history(tenant: CurrentTenant, advisory_id: AdvisoryId, as_of: AsOf = None) -> Response:
    """The timeline of one flaw."""

    return json_response(await tenant.read(lambda store: history(store, advisory_id, as_of)))
