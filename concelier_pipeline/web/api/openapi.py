"""Puts msgspec shapes, which FastAPI cannot read, into the OpenAPI document that FastAPI generates."""

from typing import Any

import msgspec
from fastapi import FastAPI
from msgspec import Struct

from concelier_pipeline.web.errors import Problem

Responses = dict[int | str, dict[str, Any]]

_REFERENCE = "#/components/schemas/{name}"
# The shapes that routes refer to. The list is filled as the route modules are imported.
_referenced_shapes: list[type[Struct]] = []


def schema_reference(shape: type[Struct]) -> dict[str, Any]:
    _referenced_shapes.append(shape)
    return {"$ref": _REFERENCE.format(name=shape.__name__)}


def returns(shape: type[Struct]) -> Responses:
    """Returns the value for a route's `responses=` that declares this shape as the body of its 200 response."""
    return {200: _json_content(schema_reference(shape))}


def json_body(schema: dict[str, Any]) -> dict[str, Any]:
    """Returns the value for `openapi_extra=` that declares the JSON body of a route that calls `read_body`."""
    return {"requestBody": {"required": True, **_json_content(schema)}}


def _json_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _error(status: int, description: str) -> Responses:
    return {status: {"description": description, **_json_content(schema_reference(Problem))}}


COMMON_ERRORS = (
    _error(400, "A parameter or the body is wrong.")
    | _error(403, "The Host is not allowed, or the token may not read that tenant.")
    | _error(414, "The query string is too long.")
    | _error(503, "The store cannot be read, or the tenant's first run or a restore has not finished.")
)
UNAUTHORIZED = _error(401, "The request needs a token, and has no valid one.")
TENANT_ERRORS = (
    UNAUTHORIZED
    | _error(404, "No such tenant, or nothing under that id.")
    | _error(409, "The tenant's name is missing or invalid, or a write was made on an outdated view.")
)
AMBIGUOUS = _error(300, "The id leads to several linksets, which `choices` lists.")
OUTDATED = _error(409, "The write was made on an outdated view, or the tenant's name is missing or invalid.")
TOO_LARGE = _error(413, "The body, or the answer that it asks for, is too large.")


class ConcelierApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            self.openapi_schema = _completed(super().openapi())
        return self.openapi_schema


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    schemas = document["components"].setdefault("schemas", {})
    schemas |= msgspec.json.schema_components(_referenced_shapes, ref_template=_REFERENCE)[1]
    # A wrong parameter gets 400 here, never FastAPI's 422.
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            if operation.get("security") == [{"token": []}]:
                # In OpenAPI an empty entry means "or no token", which is true of a loopback server without tokens.
                operation["security"].append({})
    return document
