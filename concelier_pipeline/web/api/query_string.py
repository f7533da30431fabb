"""Makes the checks on the query string that FastAPI does not make.

FastAPI ignores an unknown parameter, and keeps the last value of a repeated one. A misspelt filter would then give a
wrong answer with no warning.
"""

from functools import cache

from fastapi import FastAPI, Request

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.web.errors import ApiError

MAX_QUERY_BYTES = 16 << 10


def check_query_string(request: Request) -> None:
    query_string = request.scope["query_string"]
    if not query_string:
        return
    if len(query_string) > MAX_QUERY_BYTES:
        raise ApiError(414, "too_large", f"the query string is over {MAX_QUERY_BYTES >> 10} KiB")
    repeatable = _declared_parameters(request.app, request.scope["route"].name)
    seen = set()
    for name, _ in request.query_params.multi_items():
        if name not in repeatable:
            raise UsageError(f"no parameter {shortened(name)!r}; this route takes: {', '.join(repeatable) or 'none'}")
        if name in seen and not repeatable[name]:
            raise UsageError(f"the parameter {name} is given twice, and takes one value")
        seen.add(name)


@cache
def _declared_parameters(app: FastAPI, operation_id: str) -> dict[str, bool]:
    """Maps each query parameter that OpenAPI declares for the route to whether it is a list, and so may repeat."""
    return {
        parameter["name"]: any(
            schema.get("type") == "array" for schema in parameter["schema"].get("anyOf", [parameter["schema"]])
        )
        for operations in app.openapi()["paths"].values()
        for operation in operations.values()
        if operation["operationId"] == operation_id
        for parameter in operation.get("parameters", [])
        if parameter["in"] == "query"
    }
