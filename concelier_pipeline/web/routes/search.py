from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.search import Search, search
from concelier_pipeline.store.documents import linkset_document
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import LinksetRow
from concelier_pipeline.web.access import CurrentTenant
from concelier_pipeline.web.bodies import parse_model, read_body
from concelier_pipeline.web.openapi import TENANT_ERRORS, TOO_LARGE, json_body, returns
from concelier_pipeline.web.parameters import IncludeOptions
from concelier_pipeline.web.responses import bytes_response
from concelier_pipeline.web.shapes import MEMBER_FIELDS, PagedLinksets

MAX_BODY_BYTES = 1 << 20

router = APIRouter(responses=TENANT_ERRORS)


class LinksetSearch(IncludeOptions, Search):
    # Python code may write `page_size`, but a request must write `pageSize`.
    model_config = ConfigDict(validate_by_name=False)


@router.get("/v1/lnm/linksets", responses=returns(PagedLinksets))
async def list_linksets(tenant: CurrentTenant, query: Annotated[LinksetSearch, Query()]) -> Response:
    """A page of linksets."""
    return bytes_response(await tenant.read(partial(_read_page, query)))


@router.post(
    "/v1/lnm/linksets/search",
    responses=returns(PagedLinksets) | TOO_LARGE,
    openapi_extra=json_body(LinksetSearch.model_json_schema()),
)
async def search_linksets(request: Request, tenant: CurrentTenant) -> Response:
    """A page of linksets, with the filters in the body."""
    return await list_linksets(tenant, parse_model(await read_body(request, MAX_BODY_BYTES), LinksetSearch))


def _read_page(query: LinksetSearch, store: Store) -> bytes:
    rows, total, publishing = search(store, query)
    items = [_item(store.tenant, row, query) for row in rows]
    page = {"items": items, "page": query.page, "pageSize": query.page_size, "total": total}
    return canonical_json(page | {"publishing": True} if publishing else page)


def _item(tenant: str, row: LinksetRow, options: IncludeOptions) -> dict[str, Any]:
    left_out = [] if options.include_observations else [*MEMBER_FIELDS]
    if not options.include_conflicts:
        left_out.append("conflicts")
    fields = {name: value for name, value in linkset_document(tenant, row).items() if name not in left_out}
    return fields | {"publishedAt": row.published_at, "modifiedAt": row.modified_at, "severity": row.severity}
