"""The list of tenants, signing in and out, and the stylesheet."""

import asyncio
import re

from fastapi import APIRouter, Request, Response

from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.store.opening import list_tenants
from concelier_pipeline.web.access import find_token, tokens_or_check_host
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.pages.rendering import TOKEN_COOKIE, page, see_other, stylesheet
from concelier_pipeline.web.pages.visitors import Visitor, read_form, text_of
from concelier_pipeline.web.state import CurrentWorker

# Only to one of our own pages, so that a link to the sign-in page cannot send a person elsewhere.
_OWN_PAGE = re.compile(r"/t/[!-\[\]-~]*")

router = APIRouter()


@router.get("/")
async def tenants(request: Request, token: Visitor, worker: CurrentWorker) -> Response:
    names = [
        name for name in await asyncio.to_thread(list_tenants, worker.settings) if not token or name in token.tenants
    ]
    return see_other(tenant_path(names[0])) if len(names) == 1 else page(request, "tenants", tenants=names)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    tokens, form = tokens_or_check_host(request), await read_form(request)
    secret, wanted = text_of(form, "token"), text_of(form, "next")
    response = see_other(wanted if _OWN_PAGE.fullmatch(wanted) else "/")
    if tokens is not None:
        try:
            find_token(f"Bearer {secret}", tokens)
        except ApiError:
            return page(request, "sign_in", 401, next=wanted, failed=True)
        # Behind a TLS proxy, only the browser's own header tells that the page came by HTTPS.
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(TOKEN_COOKIE, secret, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    await read_form(request)
    response = see_other("/")
    response.delete_cookie(TOKEN_COOKIE)
    return response


@router.get("/style.css")
async def style() -> Response:
    # Pages ask for it by its hash.
    return Response(stylesheet(), headers={"Cache-Control": "max-age=86400"}, media_type="text/css")
