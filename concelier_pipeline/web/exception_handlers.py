"""Maps each exception to an HTTP status and an error code."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import (
    AmbiguousError,
    ConcelierError,
    NotFoundError,
    NotReadyError,
    OutdatedError,
    TooLargeError,
    UsageError,
)
from concelier_pipeline.web.access.route_guards import TENANT_HEADER, tenant_required
from concelier_pipeline.web.api.routes import osv
from concelier_pipeline.web.errors import ApiError, Problem, first_validation_error, log
from concelier_pipeline.web.pages.rendering import error_page, is_page


class _Failure(NamedTuple):
    status: int
    problem: Problem
    headers: Mapping[str, str] | None = None


def add_exception_handlers(app: FastAPI) -> None:
    for error_class in (ApiError, ConcelierError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_class, _error_response)


async def _error_response(request: Request, error: Exception) -> Response:
    status, problem, headers = _failure(request, error)
    if request.scope["path"].startswith(osv.PREFIX):
        return osv.error_response(status, problem, error)
    if is_page(request):
        return error_page(request, status, problem, headers)
    return Response(canonical_json(problem), status, headers, "application/json")


def _failure(request: Request, error: Exception) -> _Failure:
    match error:
        case ApiError():
            return _Failure(error.status, Problem(error.code, str(error)), error.headers)
        case RequestValidationError() if error.errors()[0]["loc"] == ("header", TENANT_HEADER):
            return _failure(request, tenant_required())
        case RequestValidationError():
            return _Failure(400, Problem("invalid_request", first_validation_error(error.errors())))
        case AmbiguousError():
            return _Failure(300, Problem("ambiguous", str(error), error.choices))
        case NotFoundError():
            return _Failure(404, Problem("not_found", str(error)))
        case OutdatedError():
            return _Failure(409, Problem("outdated", str(error)))
        case NotReadyError():
            return _Failure(503, Problem("not_ready", str(error)), {"Retry-After": "30"})
        case TooLargeError():
            return _Failure(413, Problem("too_large", str(error)))
        case UsageError():
            return _Failure(400, Problem("invalid_request", str(error)))
        case HTTPException(status_code=405, headers={"Allow": methods}):
            return _Failure(405, Problem("method_not_allowed", f"this route takes {methods}"), error.headers)
        case HTTPException(status_code=404) if "route" not in request.scope:
            return _Failure(404, Problem("no_route", "no such route; /openapi.json lists them"))
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return _Failure(error.status_code, Problem(code, str(error.detail)), error.headers)
        case ConcelierError():
            # The caller does not get the cause, because it names files and hosts, and may name another tenant.
            log.error("%r", str(error))
            message = "the server cannot read its store or its tokens; its log has the cause"
            return _Failure(503, Problem("unavailable", message), {"Retry-After": "5"})
    # Starlette raises the exception again after this answer, and uvicorn logs its traceback.
    return _Failure(500, Problem("internal", "a fault in the server; its log has the cause"))
