from functools import partial
from typing import Any

import msgspec
from msgspec import Raw
from starlette.responses import Response

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.queries.read_through import Answer, Filling, read_through, rebuild_entry
from concelier_pipeline.queries.search import Search, search
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.store.documents import linkset_document
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.tables import LINKSETS, LinksetRow
from concelier_pipeline.web.counts import HITS
from concelier_pipeline.web.inputs import decode_body, read_body
from concelier_pipeline.web.operations import AMBIGUOUS, AsOfQuery, Call, Operation, Query, encoded_response
from concelier_pipeline.web.shapes import MEMBER_FIELDS, CachedLinkset, PagedLinksets

BY_ID = "/v1/lnm/linksets/"
MOST_SEARCH_BYTES = 1 << 20

_split_keys = msgspec.json.Decoder(dict[str, Raw]).decode


class LinksetQuery(AsOfQuery, frozen=True):
    source: str | None = None
    include_conflicts: bool = True
    include_observations: bool = False


class LinksetSearch(Search, frozen=True):
    include_conflicts: bool = True
    include_observations: bool = False


async def get_linkset(call: Call, query: LinksetQuery) -> Response:
    worker, tenant, asked = call.worker, call.tenant, call.in_path("advisoryId")
    if query.source is not None:
        checked_slug(query.source, "source")
    if query.as_of is not None:
        return _conditional(call, query, *await worker.stores.read(tenant, partial(_past, asked, query)))
    read = partial(_present, asked, query, worker.settings.cache_ttl_seconds, worker.filler.filling(tenant))
    answer, body = await worker.stores.read(tenant, read, brief=True)
    if answer.fill:
        worker.counts.add_rebuild(tenant, answer.rebuild_ms)
        worker.filler.add(tenant, answer.fill)
    else:
        worker.counts.add(tenant, HITS, answer.source)
    return _conditional(call, query, answer.linkset.content_hash, body)


def _present(asked: str, query: LinksetQuery, ttl: int | None, filling: Filling, store: Store) -> tuple[Answer, bytes]:
    answer = read_through(store, asked, query.source, ttl, filling)
    row = get_one(store, LINKSETS, answer.linkset.key) if query.include_observations else None
    return answer, _body(store.tenant, answer.document, not answer.fill, query, row)


def _past(asked: str, query: LinksetQuery, store: Store) -> tuple[str, bytes]:
    row = look_up(catalog_of(store, query.as_of), asked)
    entry = rebuild_entry(store, row, asked, query.source, row.created_at)
    return row.content_hash, _body(store.tenant, entry.document, False, query, row)


def _body(tenant: str, document: bytes, cached: bool, query: LinksetQuery, row: LinksetRow | None) -> bytes:
    if query.include_conflicts and not query.include_observations:
        return document[:-1] + (b',"cached":true}' if cached else b',"cached":false}')
    fields = linkset_document(tenant, row) if row and query.include_observations else {}
    fields |= {**_split_keys(document), "cached": cached}
    if not query.include_conflicts:
        del fields["conflicts"]
    return canonical_json(fields)


class _Tagged(Response):
    """Its headers are spelled out, since Starlette's way to them takes a tenth of a cache hit."""

    def __init__(self, tag: bytes, body: bytes | None) -> None:
        self.status_code, self.body, self.background = 304 if body is None else 200, body or b"", None
        # Weak, because `cached` and the stamps may differ while the linkset is the same.
        self.raw_headers = [(b"etag", b"W/" + tag), (b"cache-control", b"private, no-cache")]
        if body is not None:
            self.raw_headers += (b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")


def _conditional(call: Call, query: LinksetQuery, content_hash: str, body: bytes) -> Response:
    tag = b'"%.32b-%d%d"' % (content_hash.encode(), query.include_conflicts, query.include_observations)
    held = call.headers.get(b"if-none-match", b"")
    return _Tagged(tag, None if held == b"*" or tag in held else body)


async def list_linksets(call: Call, query: LinksetSearch) -> Response:
    return encoded_response(await call.worker.stores.read(call.tenant, partial(_page, query)))


async def search_linksets(call: Call, query: Query) -> Response:
    return await list_linksets(call, decode_body(await read_body(call, MOST_SEARCH_BYTES), LinksetSearch))


def _page(query: LinksetSearch, store: Store) -> bytes:
    rows, total, publishing = search(store, query)
    items = [_listed(store.tenant, row, query) for row in rows]
    page = {"items": items, "page": query.page, "pageSize": query.page_size, "total": total}
    return canonical_json(page | {"publishing": True} if publishing else page)


def _listed(tenant: str, row: LinksetRow, query: LinksetSearch) -> dict[str, Any]:
    left_out = (() if query.include_observations else MEMBER_FIELDS) + (
        () if query.include_conflicts else ("conflicts",)
    )
    fields = {name: value for name, value in linkset_document(tenant, row).items() if name not in left_out}
    return fields | {"publishedAt": row.published_at, "modifiedAt": row.modified_at, "severity": row.severity}


GET_LINKSET = Operation(
    "GET",
    # Some ids hold a `/`.
    BY_ID + "{advisoryId:path}",
    "One linkset, by any of its ids, through the cache.",
    get_linkset,
    CachedLinkset,
    LinksetQuery,
    statuses=AMBIGUOUS | {304: "The linkset is still the one that If-None-Match names."},
)
OPERATIONS = (
    GET_LINKSET,
    Operation("GET", "/v1/lnm/linksets", "A page of linksets.", list_linksets, PagedLinksets, LinksetSearch),
    Operation(
        "POST",
        "/v1/lnm/linksets/search",
        "A page of linksets, with the filters in the body.",
        search_linksets,
        PagedLinksets,
        bodies=(LinksetSearch,),
    ),
)
