"""Defines the routes that list, make and withdraw decisions on conflicts."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.operations import decide
from concelier_pipeline.operations.decision_log import Decided
from concelier_pipeline.queries.search.filters import checked_search
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.snapshot.decisions import all_decisions
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import CurrentTenant, TenantWithToken
from concelier_pipeline.web.api.openapi import (
    AMBIGUOUS,
    OUTDATED,
    TENANT_ERRORS,
    TOO_LARGE,
    json_body,
    returns,
    schema_reference,
)
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.bodies import read_write_request

router = APIRouter(responses=TENANT_ERRORS)


class DecisionLog(Struct):
    items: list[Decision]


class WithdrawalRequest(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """Give `advisoryId` and `reason`, or a `batch`. `author` counts only with the token of the sign-in link."""

    advisory_id: str | None = None
    reason: str | None = None
    decision_id: int | None = None
    batch: str | None = None
    why: str
    author: str | None = None
    seen: str | None = None
    dry_run: bool = False


class DecisionRequest(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """Give `advisoryId`, or a `search` with the search's parameters; and `prefer`, or `acknowledge`."""

    advisory_id: str | None = None
    search: dict[str, Any] | None = None
    reason: str
    why: str
    author: str | None = None
    prefer: str | None = None
    scorer: str | None = None
    record: str | None = None
    spans: list[str] | None = None
    acknowledge: bool = False
    expires_at: str | None = None
    seen: str | None = None
    dry_run: bool = False


@router.get("/v1/lnm/decisions", responses=returns(DecisionLog))
async def list_decisions(tenant: CurrentTenant, as_of: AsOf = None) -> Response:
    """Every decision that was made, oldest first, with its state."""

    def read(store: Store) -> DecisionLog:
        return DecisionLog([decision for _, decision in all_decisions(catalog_of(store, as_of))])

    return json_response(await tenant.read(read))


@router.post(
    "/v1/lnm/decisions",
    responses=returns(Decided) | AMBIGUOUS | OUTDATED | TOO_LARGE,
    openapi_extra=json_body(schema_reference(DecisionRequest)),
)
async def make_decisions(request: Request, tenant: TenantWithToken) -> Response:
    """Decides one conflict, or every open one that a search finds."""
    body = await read_write_request(request, tenant, DecisionRequest)
    signed = decide.Ruling(body.reason, body.why, tenant.author(body.author), expires_at=body.expires_at)
    ruling = signed._replace(
        prefer=body.prefer, acknowledge=body.acknowledge, scorer=body.scorer, record=body.record, spans=body.spans
    )

    def write(store: Store) -> Decided:
        if body.search is not None and body.advisory_id is None:
            return decide.decide_matching(store, checked_search(**body.search), ruling, body.seen, body.dry_run)
        if body.advisory_id is not None and body.search is None:
            return decide.decide(store, [body.advisory_id], ruling, seen=body.seen, dry_run=body.dry_run)
        raise UsageError("give either advisoryId or search")

    return json_response(await tenant.write(write))


@router.post(
    "/v1/lnm/decisions/withdrawals",
    responses=returns(Decided) | AMBIGUOUS | OUTDATED | TOO_LARGE,
    openapi_extra=json_body(schema_reference(WithdrawalRequest)),
)
async def withdraw_decision(request: Request, tenant: TenantWithToken) -> Response:
    """Withdraws the decisions on one conflict, or those of a batch. They stay in the log."""
    body = await read_write_request(request, tenant, WithdrawalRequest)
    if body.batch is not None and (body.advisory_id, body.reason, body.decision_id) == (None, None, None):
        work = partial(decide.undo_batch, batch=body.batch)
    elif body.batch is None and body.advisory_id is not None and body.reason is not None:
        work = partial(decide.withdraw, names=[body.advisory_id], reason=body.reason, decision_id=body.decision_id)
    else:
        raise UsageError("give either advisoryId and reason, or batch")
    author = tenant.author(body.author)
    return json_response(
        await tenant.write(partial(work, why=body.why, author=author, seen=body.seen, dry_run=body.dry_run))
    )
