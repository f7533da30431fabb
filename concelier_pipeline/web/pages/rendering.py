"""Renders templates into responses.

Every value is escaped, and the headers tell the browser to run no script and to load nothing from other sites.
"""

import getpass
import re
import secrets
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response

from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.text import percent
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.queries.match.triage import MOST_UPGRADES, FindingFilter, finding_filter, triage
from concelier_pipeline.queries.range_text import entry_text
from concelier_pipeline.queries.sides import disputed_pairings, sides_of, span_sides
from concelier_pipeline.web.access.authentication import OWNER, Caller, bearer_secret, identify
from concelier_pipeline.web.errors import ApiError, Problem

FORM_COOKIE = "concelier_form"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # A flaw's id may be under embargo, so the sites that its references lead to are not told of it.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
TOPICS = {
    "range-disagree": "Affected versions",
    "package-disagree": "Affected package",
    "status-disagree": "Whether the advisory stands",
    "severity-disagree": "Severity",
    "cvss-disagree": "CVSS vector",
    "reference-disagree": "References",
}
# Matches control codes, and the bidirectional marks that reorder the text after them.
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


def _visible(value: object) -> object:
    return _HIDDEN.sub("\N{REPLACEMENT CHARACTER}", value) if type(value) is str and not value.isprintable() else value


def _query(**parameters: object) -> str:
    """Returns a query string, including its `?`, that leaves out the parameters which have no value."""
    given = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
    return f"?{given}" if given else ""


def _filter_of(parameters: Mapping[str, str] | None) -> FindingFilter:
    """Returns the filter that a page's address sets on a report."""
    given = (parameters or {}).get
    return finding_filter(
        given("showBand"), bool(given("showFixable")), bool(given("showExploited")), given("showText")
    )


@cache
def stylesheet() -> bytes:
    return (files(__package__) / "style.css").read_bytes()


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(percent=percent, purl=readable_purl, number="{:,}".format)
    environment.tests["web_address"] = lambda url: url.lower().startswith(("http://", "https://"))
    environment.globals.update(
        topics=TOPICS,
        style_version=sha256_hex(stylesheet())[:12],
        query=_query,
        tenant_path=tenant_path,
        flaw_path=flaw_path,
        entry_text=entry_text,
        sides_of=sides_of,
        triage=triage,
        filter_of=_filter_of,
        most_upgrades=MOST_UPGRADES,
        span_sides=span_sides,
        disputed_pairings=disputed_pairings,
    )
    return environment


def token_cookie(request: Request) -> str:
    """Returns the name of the cookie that holds the token.

    The name includes the port, because a browser shares cookies between ports and each server has its own sign-in link.
    """
    return f"concelier_token_{request.scope['server'][1]}"


def visitor_of(request: Request) -> Caller:
    """Identifies the visitor by the token in the cookie, or else by a bearer token.

    Only the pages accept the cookie, so another site cannot make a browser call the API with it.
    """
    return identify(request, request.cookies.get(token_cookie(request)) or bearer_secret(request))


def _signed_in_as(request: Request) -> str | None:
    """Returns the visitor's name for the top of a page. An error page is shown even to a visitor who was refused."""
    try:
        caller = visitor_of(request)
    except (ApiError, ConcelierError):
        return None
    if not caller.has_token:
        return None
    name = getpass.getuser() if caller == OWNER else caller.name or f"token {caller.id}"
    return name + " (reads only)" * (not caller.may_write)


def _page_after_sign_in(request: Request) -> str:
    address: bytes = request.scope["raw_path"] + b"?" + request.scope["query_string"]
    return address.decode("latin-1").rstrip("?") if request.method == "GET" else "/"


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    form_key = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe(24)
    common = {
        "tenant": None,
        "as_of": None,
        "form_key": form_key,
        "signed_in": _signed_in_as(request),
        # A report's filter repeats the page's request with more parameters, which a form's answer does not allow.
        "parameters": request.query_params if request.method == "GET" else None,
        "next": _page_after_sign_in(request),
    }
    html = _templates().get_template(f"{template}.html").render(common | values)
    response = Response(html.encode(errors="replace"), status, HEADERS, "text/html")
    if form_key != request.cookies.get(FORM_COOKIE):
        response.set_cookie(FORM_COOKIE, form_key, httponly=True, samesite="lax")
    return response


def see_other(path: str) -> Response:
    return Response(status_code=303, headers=HEADERS | {"Location": path})


def is_page(request: Request) -> bool:
    path = request.scope["path"]
    return bool(path == "/" or path.startswith(("/t/", "/sign-")))


def error_page(request: Request, status: int, problem: Problem, headers: Mapping[str, str] | None) -> Response:
    if status == 401:
        response = page(request, "sign_in", status, fault=None)
    else:
        # The error page names the tenant only to a visitor who may read that tenant.
        tenant = None if problem.error.startswith(("tenant", "host")) else request.path_params.get("tenant")
        asked, as_of = request.path_params.get("advisory_id", ""), request.query_params.get("asOf")
        response = page(request, "error", status, problem=problem, tenant=tenant, asked=asked, as_of=as_of)
    response.headers.update(headers or {})
    return response
