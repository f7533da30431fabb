"""Identifies the visitor of a page, and checks that a submitted form really came from that visitor."""

import hmac
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Depends, Request, Response
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.web.access.authentication import Caller
from concelier_pipeline.web.access.route_guards import TenantReader, reader_of, refuse_other_sites
from concelier_pipeline.web.bodies import read_body
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.pages.rendering import FORM_COOKIE, visitor_of

_MAX_FORM_BYTES = 1 << 20
_NAME_COOKIE, _NAME_SECONDS = "concelier_name", 365 * 24 * 3600


# This is async because FastAPI would run a synchronous dependency in a thread.
async def _visitor(request: Request) -> Caller:
    return visitor_of(request)


Visitor = Annotated[Caller, Depends(_visitor)]


async def _visited_tenant(request: Request, caller: Visitor, tenant: str) -> TenantReader:
    return replace(reader_of(request, caller, tenant), last_name=unquote(request.cookies.get(_NAME_COOKIE, "")))


VisitedTenant = Annotated[TenantReader, Depends(_visited_tenant)]


async def _signed_in_tenant(reader: VisitedTenant) -> TenantReader:
    reader.require_token()
    return reader


# This is for pages that write, or that show watches.
SignedInTenant = Annotated[TenantReader, Depends(_signed_in_tenant)]


async def read_form(request: Request, max_bytes: int = _MAX_FORM_BYTES) -> FormData:
    """Reads a submitted form, and refuses it unless it came from one of our pages.

    The browser's headers must not name another site, and the form must hold the same key as this browser's cookie.
    """
    refuse_other_sites(request)
    body = await read_body(request, max_bytes)

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield body
        yield b""

    has_files = request.headers.get("content-type", "").startswith("multipart/form-data")
    try:
        form = await (MultiPartParser if has_files else FormParser)(request.headers, chunks()).parse()
    except (MultiPartException, ValueError):
        raise UsageError("the form cannot be read") from None
    key = request.cookies.get(FORM_COOKIE, "")
    if not key or not hmac.compare_digest(key.encode(), text_of(form, "formKey").encode()):
        raise ApiError(403, "cross_site", "this form is not from this browser's visit. Load its page again, and retry.")
    return form


def text_of(form: FormData, name: str) -> str:
    value = form.get(name)
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else ""


async def read_typed(request: Request) -> dict[str, str]:
    """Reads a form that has only text fields, as `read_form` does."""
    form = await read_form(request)
    return {name: text_of(form, name) for name in form}


def remembering_name(response: Response, typed: Mapping[str, str]) -> Response:
    """Has the browser keep the name that was typed into a form, so that the next form starts with it."""
    if name := typed.get("author"):
        response.set_cookie(_NAME_COOKIE, quote(name), _NAME_SECONDS, httponly=True, samesite="lax")
    return response


async def files_of(form: FormData, name: str) -> dict[str, bytes]:
    """Returns a field's uploaded files by file name. It skips the nameless file that an empty field is sent as."""
    files = {}
    for file in (value for value in form.getlist(name) if isinstance(value, UploadFile)):
        if file.filename and file.filename in files:
            raise UsageError(f"two files are named {shortened(file.filename)}, and one would replace the other")
        if file.filename:
            files[file.filename] = await file.read()
        await file.close()
    return files
