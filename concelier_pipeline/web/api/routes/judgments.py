"""Defines the routes that accept risks, rule flaws out, list and withdraw those judgments, and export them as VEX."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta, Struct

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.operations.judge import MOST_WATCHES, Judging, JudgmentMade, judge_in_watches
from concelier_pipeline.operations.withdraw_judgments import WithdrawnJudgment, withdraw_judgment
from concelier_pipeline.queries.judgments.export import VexFormat, export_vex
from concelier_pipeline.queries.judgments.listing import Judgment, listed_judgments
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.route_guards import TenantWithToken
from concelier_pipeline.web.api.openapi import AMBIGUOUS, TENANT_ERRORS, TOO_LARGE, json_body, returns, schema_reference
from concelier_pipeline.web.api.parameters import AsOf
from concelier_pipeline.web.api.responses import json_response
from concelier_pipeline.web.bodies import read_write_request

router = APIRouter(responses=TENANT_ERRORS)


class JudgmentLog(Struct):
    items: list[Judgment]


class JudgmentRequest(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """The status `affected` accepts the risk, and needs `why` and `expiresAt`. `not_affected` needs `justification`.

    Without `package`, the judgment covers the flaw in the whole of each watch. `seen` has, by watch and by purl, the
    fingerprints that a dry run gave. With it, the judgment covers only those findings, and only if they are unchanged.
    """

    advisory_id: str
    watches: Annotated[list[str], Meta(min_length=1, max_length=MOST_WATCHES)]
    status: Literal["affected", "not_affected"]
    package: str | None = None
    only_this_binary: bool = False
    why: str = ""
    justification: str | None = None
    expires_at: str | None = None
    author: str | None = None
    seen: dict[str, dict[str, str]] | None = None
    dry_run: bool = False


class JudgmentWithdrawalRequest(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """Without `watch`, the judgment is withdrawn from every watch that it covers."""

    id: int
    why: str
    watch: str | None = None
    author: str | None = None


class VexDocument(Struct):
    """An OpenVEX 0.2 or a CycloneDX 1.6 document."""


@router.get("/v1/judgments", responses=returns(JudgmentLog))
async def list_judgments(tenant: TenantWithToken, watch: str | None = None, as_of: AsOf = None) -> Response:
    """Every accepted risk and ruled-out flaw, oldest first, with its state."""
    settings = tenant.worker.settings
    judgments = await tenant.read(lambda store: listed_judgments(catalog_of(store, as_of), settings, watch))
    return json_response(JudgmentLog(judgments))


@router.post(
    "/v1/judgments",
    responses=returns(JudgmentMade) | AMBIGUOUS | TOO_LARGE,
    openapi_extra=json_body(schema_reference(JudgmentRequest)),
)
async def make_judgment(request: Request, tenant: TenantWithToken) -> Response:
    """Accepts the risk of a flaw, or rules the flaw out, in one or several watches."""
    body = await read_write_request(request, tenant, JudgmentRequest)
    if (body.status == "not_affected") != (body.justification is not None):
        raise UsageError("give a justification with the status not_affected, and none with the status affected")
    author, settings = tenant.author(body.author), tenant.worker.settings
    judging = Judging(
        body.advisory_id, body.why, author, body.expires_at, body.justification, body.package, body.only_this_binary
    )
    made = await tenant.write(
        lambda store: judge_in_watches(store, settings, judging, body.watches, body.seen, body.dry_run)
    )
    return json_response(made)


@router.post(
    "/v1/judgments/withdrawals",
    responses=returns(WithdrawnJudgment) | TOO_LARGE,
    openapi_extra=json_body(schema_reference(JudgmentWithdrawalRequest)),
)
async def withdraw_one_judgment(request: Request, tenant: TenantWithToken) -> Response:
    """Withdraws a judgment, so that its findings are open again. It stays in the log."""
    body = await read_write_request(request, tenant, JudgmentWithdrawalRequest)
    author = tenant.author(body.author)
    return json_response(
        await tenant.write(lambda store: withdraw_judgment(store, body.id, body.why, author, body.watch))
    )


@router.get("/v1/watches/{watch}/vex", responses=returns(VexDocument))
async def export_watch_vex(
    tenant: TenantWithToken,
    watch: str,
    form: Annotated[VexFormat, Query(alias="format")] = "openvex",
    product: str | None = None,
    author: str | None = None,
    as_of: AsOf = None,
) -> Response:
    """A watch's statements, as one VEX document for customers and other scanners."""

    def read(store: Store) -> object:
        return export_vex(catalog_of(store, as_of), tenant.worker.settings, watch, form, product, author).document

    return json_response(await tenant.read(read))
