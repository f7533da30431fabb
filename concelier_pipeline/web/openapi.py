"""The OpenAPI document, from the operations and the types that they read and write."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.web.access import TENANT_HEADER
from concelier_pipeline.web.operations import Operation
from concelier_pipeline.web.problems import JSON, Problem

_ANY_OPERATION = {
    400: "A parameter or the body is wrong.",
    403: "The Host is not allowed, or the token may not read that tenant.",
    414: "The query string is too long.",
    503: "The store cannot be read, or the tenant's first run or a restore has not finished.",
}
_WITH_TENANT = {
    404: "No such tenant, or nothing under that id.",
    409: "The tenant's name is missing or invalid.",
}
_REFERENCE = "#/components/schemas/{name}"

Schema = dict[str, Any]


def describe(operations: Sequence[Operation]) -> Schema:
    kinds = [kind for one in operations for kind in (one.answer, *one.bodies) if not isinstance(kind, str)]
    references, components = msgspec.json.schema_components([Problem, *kinds], ref_template=_REFERENCE)
    schemas = dict(zip([Problem, *kinds], references, strict=True))
    components["LoggedEvent"]["properties"]["event"] = {"oneOf": [schema_of(name) for name in EVENT_TYPES]}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Concelier pipeline", "version": version("concelier-pipeline")},
        "paths": {one.path.replace(":path", ""): {one.method.lower(): _operation(one, schemas)} for one in operations},
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(operation: Operation, schemas: dict[Any, Schema]) -> Schema:
    answer = operation.answer
    content = {answer: {"schema": {"type": "string"}}} if isinstance(answer, str) else _json(schemas[answer])
    responses: Schema = {"200": {"description": operation.summary, "content": content}}
    described = {
        "operationId": operation.handler.__name__,
        "summary": operation.summary,
        "parameters": list(_parameters(operation)),
        "responses": responses,
    }
    statuses = dict(_ANY_OPERATION)
    if operation.needs != "nothing":
        statuses[401] = "Tokens are set up, and the request has no valid one."
        described["security"] = [{"token": []}, {}]
    if operation.needs == "tenant":
        statuses |= _WITH_TENANT
    if operation.bodies:
        statuses[413] = "The body, or the answer that it asks for, is too large."
        body = {"anyOf": [schemas[kind] for kind in operation.bodies]}
        described["requestBody"] = {"required": True, "content": _json(body)}
    for status, meaning in sorted((statuses | operation.statuses).items()):
        responses[str(status)] = {"description": meaning} | (
            {} if status == 304 else {"content": _json(schemas[Problem])}
        )
    return described


def _json(schema: Schema) -> Schema:
    return {JSON: {"schema": schema}}


def _parameters(operation: Operation) -> Iterator[Schema]:
    for name in re.findall(r"\{(\w+)", operation.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
    if operation.needs == "tenant":
        yield {"name": TENANT_HEADER, "in": "header", "required": True, "schema": {"type": "string"}}
    if 304 in operation.statuses:
        yield {"name": "If-None-Match", "in": "header", "schema": {"type": "string"}}
    for name, schema in msgspec.json.schema(operation.query)["$defs"][operation.query.__name__]["properties"].items():
        # A query string has no null: such a parameter is left out.
        given = schema["anyOf"][0] if "anyOf" in schema else schema
        yield {"name": name, "in": "query", "schema": given}
