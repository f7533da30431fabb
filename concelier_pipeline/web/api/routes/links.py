"""Defines the routes that link, unlink, and work the queue of suggested duplicates."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.operations.links.editing import EditOutcome, EditRequest, edit_membership
from concelier_pipeline.queries.links.duplicates import DuplicatePage, duplicate_queue
from concelier_pipeline.queries.links.listing import ListedEdit, listed_edits
from concelier_pipeline.queries.search.filters import MAX_PAGE_SIZE
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import CurrentTenant, TenantWithToken
from concelier_pipeline.web.api.openapi import AMBIGUOUS, TENANT_ERRORS, TOO_LARGE, json_body, returns, schema_reference
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.bodies import read_write_request

router = APIRouter(responses=TENANT_ERRORS)


class MembershipEdits(Struct):
    items: list[ListedEdit]


class MembershipEditRequest(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """`why` may be left out of a dry run. `seen` is from a dry run. `author` counts only with the sign-in link."""

    action: EditAction = "link"
    record: str
    flaw: str
    why: str = ""
    author: str | None = None
    withdraw: bool = False
    dry_run: bool = False
    seen: str | None = None


@router.get("/v1/lnm/links", responses=returns(MembershipEdits))
async def list_membership_edits(
    tenant: CurrentTenant, action: EditAction | None = None, as_of: AsOf = None
) -> Response:
    """Every link, unlink and refused duplicate, the latest first, with its state."""
    return json_response(
        await tenant.read(lambda store: MembershipEdits(listed_edits(catalog_of(store, as_of), action)))
    )


@router.post(
    "/v1/lnm/links",
    responses=returns(EditOutcome) | AMBIGUOUS | TOO_LARGE,
    openapi_extra=json_body(schema_reference(MembershipEditRequest)),
)
async def make_membership_edit(request: Request, tenant: TenantWithToken) -> Response:
    """Links a record to a flaw, unlinks it, or refuses a suggested duplicate. It also previews and withdraws each."""
    body = await read_write_request(request, tenant, MembershipEditRequest)
    asked = EditRequest(body.action, body.record, body.flaw, body.why, tenant.author(body.author), body.withdraw)
    work = partial(
        edit_membership, settings=tenant.worker.settings, request=asked, dry_run=body.dry_run, seen=body.seen
    )
    return json_response(await tenant.write(work))


@router.get("/v1/lnm/duplicates", responses=returns(DuplicatePage))
async def list_duplicates(
    tenant: CurrentTenant,
    start: Annotated[str, Query(description="The `next` of the page before.")] = "",
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 50,
) -> Response:
    """The queue of suggested duplicates, each with its evidence and both sides."""

    def read(store: Store) -> DuplicatePage:
        catalog = catalog_of(store)
        return duplicate_queue(catalog).page(catalog, start, limit)

    return json_response(await tenant.read(read))
