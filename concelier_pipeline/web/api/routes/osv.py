"""Serves OSV.dev's API for each tenant. OSV's clients cannot set our tenant header, so the tenant is in the path."""

import base64
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from msgspec import Struct

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.osv import protocol
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.web.access.authentication import bearer_secret, identify
from concelier_pipeline.web.access.route_guards import TenantReader, reader_of
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.bodies import parse_struct, read_body
from concelier_pipeline.web.errors import Problem

PREFIX = "/osv/"
_MAX_BODY_BYTES = 4 << 20
# Maps an HTTP status to the gRPC code that the error's body carries. Any other status gets 13, which is INTERNAL.
_GRPC_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 405: 12, 413: 8, 503: 14}
_FAILED_PRECONDITION = 9

router = APIRouter(prefix=PREFIX + "{tenant}/v1")


class _Batch(Struct):
    queries: list[protocol.Query] | None = None


async def _tenant_in_path(request: Request, tenant: str) -> TenantReader:
    """Returns the reader of the tenant that the path names.

    The token may be a bearer token. It may also be the password in the URL, or the user name if there is no password.
    """
    secret = bearer_secret(request)
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            secret = (password or user).strip()
    return reader_of(request, identify(request, secret), tenant)


_Tenant = Annotated[TenantReader, Depends(_tenant_in_path)]


@router.post("/query")
async def osv_query(request: Request, reader: _Tenant) -> Response:
    query, settings = parse_struct(await read_body(request, _MAX_BODY_BYTES), protocol.Query), reader.worker.settings
    return json_response(await reader.read(lambda store: protocol.query(catalog_of(store), settings, query)))


@router.post("/querybatch")
async def osv_query_batch(request: Request, reader: _Tenant) -> Response:
    queries = parse_struct(await read_body(request, _MAX_BODY_BYTES), _Batch).queries or []
    settings = reader.worker.settings
    return json_response(await reader.read(lambda store: protocol.query_batch(catalog_of(store), settings, queries)))


@router.get("/vulns/{osv_id:path}")
async def osv_vulnerability(reader: _Tenant, osv_id: str) -> Response:
    return json_response(await reader.read(lambda store: protocol.vulnerability(catalog_of(store), osv_id)))


def error_response(status: int, problem: Problem, error: Exception) -> Response:
    code = _FAILED_PRECONDITION if isinstance(error, protocol.NotCoveredError) else _GRPC_CODES.get(status, 13)
    challenge = {"WWW-Authenticate": 'Basic realm="concelier"'} if status == 401 else None
    return Response(canonical_json({"code": code, "message": problem.message}), status, challenge, "application/json")
