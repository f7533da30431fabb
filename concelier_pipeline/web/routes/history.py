from starlette.responses import Response

from concelier_pipeline.queries.history.timeline import History, history
from concelier_pipeline.snapshot.past import publication_at
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.operations import AMBIGUOUS, AsOfQuery, Call, Operation, json_response


async def get_history(call: Call, query: AsOfQuery) -> Response:
    def read(store: Store) -> History:
        until = None if query.as_of is None else publication_at(store, query.as_of)
        return history(store, call.in_path("advisoryId"), until)

    return json_response(await call.worker.stores.read(call.tenant, read))


OPERATIONS = (
    Operation(
        "GET",
        "/v1/lnm/history/{advisoryId:path}",
        "The timeline of one flaw.",
        get_history,
        History,
        AsOfQuery,
        statuses=AMBIGUOUS,
    ),
)
