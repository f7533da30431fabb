from fastapi import APIRouter, Response

from concelier_pipeline.queries.history.timeline import History, history
from concelier_pipeline.snapshot.moments import moment_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access import CurrentTenant
from concelier_pipeline.web.openapi import AMBIGUOUS, TENANT_ERRORS, returns
from concelier_pipeline.web.parameters import AdvisoryId, AsOf
from concelier_pipeline.web.responses import json_response

router = APIRouter(responses=TENANT_ERRORS)


@router.get("/v1/lnm/history/{advisoryId:path}", responses=returns(History) | AMBIGUOUS)
async def get_history(tenant: CurrentTenant, advisory_id: AdvisoryId, as_of: AsOf = None) -> Response:
    """The timeline of one flaw."""

    def read(store: Store) -> History:
        until = None if as_of is None else moment_of(store, as_of).publication
        return history(store, advisory_id, until)

    return json_response(await tenant.read(read))
