"""Serves the list of tenants, the routes for signing in and out, and the stylesheet."""

import asyncio
import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.store.opening import list_tenants
from concelier_pipeline.web.access.authentication import ANONYMOUS, OWNER, Caller, identify, tokens_or_check_host
from concelier_pipeline.web.access.sign_in_link import SIGN_IN_PATH
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.pages.rendering import page, see_other, stylesheet, token_cookie
from concelier_pipeline.web.pages.visitors import Visitor, read_form, text_of
from concelier_pipeline.web.state import CurrentWorker

# Signing in redirects only to our own pages, so that a link to the sign-in page cannot send a person to another site.
_OWN_PAGE = re.compile(r"/t/[!-\[\]-~]*")

router = APIRouter()


@router.get("/")
async def tenants(request: Request, caller: Visitor, worker: CurrentWorker) -> Response:
    names = list(filter(caller.may_read, await asyncio.to_thread(list_tenants, worker.settings)))
    return see_other(tenant_path(names[0])) if len(names) == 1 else page(request, "tenants", tenants=names)


@router.get(SIGN_IN_PATH)
async def open_sign_in(request: Request, token: str = "", wanted: Annotated[str, Query(alias="next")] = "") -> Response:
    """Shows the form, or follows the link that the server printed.

    No other token works in a link. If one did, its holder could sign someone else in, and read what they then upload.
    """
    tokens_or_check_host(request)
    if not token:
        return page(request, "sign_in", next=wanted, fault=None)
    if _holder(request, token) != OWNER:
        fault = "That link does not work. A sign-in link ends when the server that printed it stops."
        return page(request, "sign_in", 401, next=wanted, fault=fault)
    return _signed_in(request, token, wanted)


@router.post(SIGN_IN_PATH)
async def sign_in(request: Request) -> Response:
    tokens_or_check_host(request)
    form = await read_form(request)
    secret, wanted = text_of(form, "token"), text_of(form, "next")
    if not _holder(request, secret).has_token:
        return page(request, "sign_in", 401, next=wanted, fault="That token is wrong, or has been revoked.")
    return _signed_in(request, secret, wanted)


def _holder(request: Request, secret: str) -> Caller:
    try:
        return identify(request, secret)
    except ApiError:
        return ANONYMOUS


def _signed_in(request: Request, secret: str, wanted: str) -> Response:
    response = see_other(wanted if _OWN_PAGE.fullmatch(wanted) else "/")
    # Behind a TLS proxy, only the browser's own header tells that the page came by HTTPS.
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(token_cookie(request), secret, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    await read_form(request)
    response = see_other("/")
    response.delete_cookie(token_cookie(request))
    return response


@router.get("/style.css")
async def style() -> Response:
    # The stylesheet can be cached for long, because the pages put its hash in the URL.
    return Response(stylesheet(), headers={"Cache-Control": "max-age=86400"}, media_type="text/css")
