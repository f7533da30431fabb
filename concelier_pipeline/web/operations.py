"""What a route declares. Its checks and its part of the OpenAPI document both follow from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from starlette.responses import Response
from starlette.types import Receive, Scope

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.settings import Settings
from concelier_pipeline.web.access import Headers
from concelier_pipeline.web.counts import RequestCounts
from concelier_pipeline.web.filler import Filler
from concelier_pipeline.web.problems import JSON
from concelier_pipeline.web.stores import Stores
from concelier_pipeline.web.tokens import Token

AMBIGUOUS = {300: "The id leads to several linksets, which `choices` lists."}


class Worker(NamedTuple):
    """What the requests of one process share."""

    settings: Settings
    stores: Stores
    counts: RequestCounts
    filler: Filler


class Call(NamedTuple):
    worker: Worker
    scope: Scope
    receive: Receive
    headers: Headers
    token: Token | None
    # Empty unless the operation needs a tenant.
    tenant: str

    def in_path(self, name: str) -> str:
        return str(self.scope["path_params"][name])


class Query(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """An unknown parameter is refused: a misspelt one would otherwise give a wrong answer in silence."""


class AsOfQuery(Query, frozen=True):
    # A time or a run id.
    as_of: str | None = None


@dataclass(frozen=True)
class Operation:
    method: Literal["GET", "POST"]
    path: str
    summary: str
    # Takes the call and its query.
    handler: Callable[[Call, Any], Awaitable[Response]]
    # The type of the JSON answer, or the media type of any other.
    answer: Any
    query: type[Struct] = Query
    # The types that the body may have.
    bodies: tuple[Any, ...] = ()
    needs: Literal["nothing", "token", "tenant"] = "tenant"
    # Besides those that any operation may give.
    statuses: dict[int, str] = field(default_factory=dict)


def json_response(value: Any) -> Response:
    return encoded_response(canonical_json(value))


def encoded_response(body: bytes) -> Response:
    # The tenant is not in the URL, so no cache on the way may keep the answer.
    return Response(body, headers={"Cache-Control": "no-store"}, media_type=JSON)
