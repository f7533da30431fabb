"""Defines the route that returns one linkset, through the cache."""

from functools import partial
from typing import Any, NamedTuple

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Raw
from pydantic import Field

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.curation import checked_source_filter
from concelier_pipeline.queries.flaw import flaw_document
from concelier_pipeline.queries.read_through import Answer, Filling, read_through, rebuild_entry
from concelier_pipeline.snapshot.catalog import Present, catalog_of, look_up
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline.web.access.route_guards import TENANT_HEADER, caller_of, tenant_in_header
from concelier_pipeline.web.api.openapi import AMBIGUOUS, TENANT_ERRORS, returns
from concelier_pipeline.web.api.parameters import ADVISORY_ID, AS_OF, IncludeOptions, query_parameters, validated_query
from concelier_pipeline.web.api.shapes import CachedLinkset
from concelier_pipeline.web.metrics.request_counts import HITS

router = APIRouter(responses=TENANT_ERRORS)

_top_level_fields = msgspec.json.Decoder(dict[str, Raw]).decode
# These fields of the full document can change while the linkset stays the same.
_CHANGE_BY_THEMSELVES = ("epss", "decisions", "disputedFlaws", "absentIds", "membershipEdits")


class LinksetQuery(IncludeOptions):
    as_of: str | None = Field(None, description=AS_OF)
    source: str | None = Field(None, description="A member's source, to label the entry with.")


_NO_QUERY = LinksetQuery.model_validate({})
_TEXT = {"type": "string"}
_PARAMETERS = [
    {"name": "advisoryId", "in": "path", "required": True, "description": ADVISORY_ID, "schema": _TEXT},
    *query_parameters(LinksetQuery),
    {"name": TENANT_HEADER, "in": "header", "required": True, "schema": _TEXT | {"minLength": 1}},
    {"name": "If-None-Match", "in": "header", "schema": _TEXT},
]


@router.get(
    # The parameter is a `:path` because some ids contain a `/`.
    "/v1/lnm/linksets/{advisoryId:path}",
    responses=returns(CachedLinkset) | AMBIGUOUS | {304: {"description": "The ETag in If-None-Match still holds."}},
    # The route reads its parameters from the request itself, because having FastAPI inject them would take a third
    # of the time of a cache hit.
    openapi_extra={"parameters": _PARAMETERS, "security": [{"token": []}]},
)
async def get_linkset(request: Request) -> Response:
    """One linkset, by any of its ids, through the cache."""
    tenant, advisory_id = tenant_in_header(request, caller_of(request)), request.path_params["advisoryId"]
    query = validated_query(LinksetQuery, request) if request.scope["query_string"] else _NO_QUERY
    if query.source is not None:
        checked_source_filter(query.source)
    if query.as_of is not None:
        return _response_with_etag(request, query, await tenant.read(partial(_read_past, advisory_id, query)))
    worker = tenant.worker
    pending = worker.cache_writer.pending(tenant.name)
    read = partial(_read_current, advisory_id, query, worker.settings.cache_ttl_seconds, pending)
    answer, body = await tenant.read(read, quick=True)
    if answer.fill:
        worker.counts.add_rebuild(tenant.name, answer.rebuild_ms)
        worker.cache_writer.add(tenant.name, answer.fill)
    else:
        worker.counts.add(tenant.name, HITS, answer.source)
    return _response_with_etag(request, query, body)


class _Body(NamedTuple):
    content: bytes
    # The basis of the ETag. It changes whenever the content does, apart from the `cached` and `createdAt` fields.
    version: str


def _read_current(
    advisory_id: str, query: LinksetQuery, ttl_seconds: int | None, pending: Filling, store: Store
) -> tuple[Answer, _Body]:
    answer = read_through(store, advisory_id, query.source, ttl_seconds, pending)
    row = get_one(store, LINKSETS, answer.linkset.key) if query.include_observations else None
    full_document = flaw_document(Present(store), row) if row else {}
    return answer, _body(answer.document, answer.linkset.content_hash, full_document, query, cached=not answer.fill)


def _read_past(advisory_id: str, query: LinksetQuery, store: Store) -> _Body:
    catalog = catalog_of(store, query.as_of)
    row = look_up(catalog, advisory_id)
    entry = rebuild_entry(store, row, advisory_id, query.source, row.created_at)
    full_document = flaw_document(catalog, row) if query.include_observations else {}
    return _body(entry.document, row.content_hash, full_document, query, cached=False)


def _body(
    cache_entry: bytes, content_hash: str, full_document: dict[str, Any], query: LinksetQuery, cached: bool
) -> _Body:
    if query.include_conflicts and not full_document:
        # The usual request gets the stored JSON with one key appended, so nothing is parsed.
        return _Body(cache_entry[:-1] + (b',"cached":true}' if cached else b',"cached":false}'), content_hash)
    fields = full_document | {**_top_level_fields(cache_entry), "cached": cached}
    if not query.include_conflicts:
        del fields["conflicts"]
    joined = [full_document.get(name) for name in _CHANGE_BY_THEMSELVES]
    version = sha256_hex(canonical_json([content_hash, joined])) if any(joined) else content_hash
    return _Body(canonical_json(fields), version)


def _response_with_etag(request: Request, query: LinksetQuery, body: _Body) -> Response:
    etag = f'"{body.version[:32]}-{query.include_conflicts:d}{query.include_observations:d}"'
    # The ETag is weak (W/), because `cached` and `createdAt` can differ while the linkset is the same.
    headers = {"ETag": f"W/{etag}", "Cache-Control": "private, no-cache"}
    if_none_match = request.headers.get("if-none-match", "")
    if if_none_match == "*" or etag in if_none_match:
        return Response(status_code=304, headers=headers)
    return Response(body.content, headers=headers, media_type="application/json")
