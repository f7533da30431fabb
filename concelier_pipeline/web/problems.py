"""The one shape of every error, and which fault gets which status."""

import logging

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import (
    AmbiguousError,
    ConcelierError,
    NotFoundError,
    NotReadyError,
    TooLargeError,
    UsageError,
)

JSON = "application/json"

log = logging.getLogger("uvicorn.error")


class Problem(Struct, omit_defaults=True):
    error: str
    message: str
    # For `ambiguous`: the linksets to choose from.
    choices: list[str] = []


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


def _response(status: int, problem: Problem, headers: dict[str, str] | None = None) -> Response:
    return Response(canonical_json(problem), status, headers, JSON)


def explain(error: Exception) -> Response:
    match error:
        case Refusal():
            return _response(error.status, Problem(error.code, str(error)), error.headers)
        case AmbiguousError():
            return _response(300, Problem("ambiguous", str(error), error.choices))
        case NotFoundError():
            return _response(404, Problem("not_found", str(error)))
        case NotReadyError():
            return _response(503, Problem("not_ready", str(error)), {"Retry-After": "30"})
        case TooLargeError():
            return _response(413, Problem("too_large", str(error)))
        case UsageError():
            return _response(400, Problem("invalid_request", str(error)))
        case HTTPException(status_code=405):
            allowed = dict(error.headers or {})
            return _response(405, Problem("method_not_allowed", f"this route takes {allowed['Allow']}"), allowed)
        case HTTPException():
            return _response(error.status_code, Problem("no_route", "no such route; /openapi.json lists them"))
        case ConcelierError():
            # The cause names files and hosts, and may name another tenant.
            log.error("%r", str(error))
            message = "the server cannot read its store or its tokens; its log has the cause"
            return _response(503, Problem("unavailable", message), {"Retry-After": "5"})
    log.error("A request failed", exc_info=error)
    return _response(500, Problem("internal", "a fault in the server; its log has the cause"))
