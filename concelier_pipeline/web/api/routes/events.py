"""Defines the route that pages through a tenant's released events."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import Raw

from concelier_pipeline.model.event import FINDING_UPDATED, OBSERVATION_UPDATED, EventType
from concelier_pipeline.queries.events import released_events
from concelier_pipeline.web.access.route_guards import CurrentTenant
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, returns
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.api.shapes import EventPage

MAX_EVENTS = 1000

router = APIRouter(responses=TENANT_ERRORS)


@router.get("/v1/events", responses=returns(EventPage))
async def list_events(
    tenant: CurrentTenant,
    after: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_EVENTS)] = 100,
    event_type: Annotated[EventType, Query(alias="type")] = OBSERVATION_UPDATED,
) -> Response:
    """The released events after a cursor. Finding events always need a token, because they tell what is watched."""
    if event_type == FINDING_UPDATED:
        tenant.require_token()
    events = await tenant.read(partial(released_events, event_type=event_type, after=after, limit=limit))
    items = [{"cursor": event.cursor, "event": Raw(event.body)} for event in events]
    return json_response({"items": items, "next": events[-1].cursor if events else after})
