from functools import partial
from typing import Annotated

from msgspec import Meta, Raw
from starlette.responses import Response

from concelier_pipeline.model.event import OBSERVATION_UPDATED, EventType
from concelier_pipeline.queries.events import released_events
from concelier_pipeline.web.operations import Call, Operation, Query, json_response
from concelier_pipeline.web.shapes import EventPage

MOST_EVENTS = 1000


class EventQuery(Query, frozen=True):
    after: Annotated[int, Meta(ge=0, le=2**53)] = 0
    limit: Annotated[int, Meta(ge=1, le=MOST_EVENTS)] = 100
    type: EventType = OBSERVATION_UPDATED


async def list_events(call: Call, query: EventQuery) -> Response:
    read = partial(released_events, event_type=query.type, after=query.after, limit=query.limit)
    events = await call.worker.stores.read(call.tenant, read)
    items = [{"cursor": event.cursor, "event": Raw(event.body)} for event in events]
    return json_response({"items": items, "next": events[-1].cursor if events else query.after})


OPERATIONS = (
    Operation("GET", "/v1/events", "The released events after a cursor.", list_events, EventPage, EventQuery),
)
