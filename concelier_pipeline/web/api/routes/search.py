"""Defines the routes that list and search linksets."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.results import MEMBER_FIELDS, page_document
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import CurrentTenant
from concelier_pipeline.web.api.openapi import TENANT_ERRORS, TOO_LARGE, json_body, returns
from concelier_pipeline.web.api.parameters import IncludeOptions
from concelier_pipeline.web.api.responses import bytes_response
from concelier_pipeline.web.api.shapes import PagedLinksets
from concelier_pipeline.web.bodies import parse_model, read_body

MAX_BODY_BYTES = 1 << 20

router = APIRouter(responses=TENANT_ERRORS)


class LinksetSearch(IncludeOptions, Search):
    # Python code may write `page_size`, but a request must write `pageSize`.
    model_config = ConfigDict(validate_by_name=False)


@router.get("/v1/lnm/linksets", responses=returns(PagedLinksets))
async def list_linksets(tenant: CurrentTenant, query: Annotated[LinksetSearch, Query()]) -> Response:
    """A page of linksets."""
    return bytes_response(await tenant.read(partial(_read_page, query, tenant.caller.has_token)))


@router.post(
    "/v1/lnm/linksets/search",
    responses=returns(PagedLinksets) | TOO_LARGE,
    openapi_extra=json_body(LinksetSearch.model_json_schema()),
)
async def search_linksets(request: Request, tenant: CurrentTenant) -> Response:
    """A page of linksets, with the filters in the body."""
    return await list_linksets(tenant, parse_model(await read_body(request, MAX_BODY_BYTES), LinksetSearch))


def _read_page(query: LinksetSearch, sees_watches: bool, store: Store) -> bytes:
    left_out = [] if query.include_observations else [*MEMBER_FIELDS]
    if not query.include_conflicts:
        left_out.append("conflicts")
    return canonical_json(page_document(search(store, query, sees_watches=sees_watches), query, left_out))
