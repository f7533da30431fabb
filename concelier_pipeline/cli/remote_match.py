"""Asks a running server for a match's report. Any answer but a whole report, with the gate asked for, is an error."""

import gzip
import os
import re

import httpx
import msgspec
from msgspec import Struct

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import ConcelierError, UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.model.text import shortened
from concelier_pipeline.queries.gate.result import GateRule
from concelier_pipeline.queries.gate.sent_files import SentFiles
from concelier_pipeline.queries.match.report import MatchReport

TOKEN_VARIABLE = "CONCELIER_TOKEN"
_TIMEOUT = httpx.Timeout(300, connect=20)
_LONGEST_MESSAGE = 1000
_MAY_BE_OLDER = "If the server runs an earlier release of Concelier than this command, upgrade it."


class _ServerProblem(Struct):
    error: str
    message: str


def check_on_server(
    server: str, sent: SentFiles, watch: str | None, rule: GateRule | None, as_of: str | None, tenant: str
) -> MatchReport:
    address = _address(server)
    headers = {"X-Stella-Tenant": checked_slug(tenant, "tenant"), **_authorization()}
    parameters = {"watch": watch, "asOf": as_of, **(msgspec.to_builtins(rule) if rule else {})}
    try:
        # Redirects are not followed, so the token and the SBOM go only to the address that the user gave.
        response = httpx.post(
            f"{address}/v1/lnm/match",
            params={name: value for name, value in parameters.items() if value is not None},
            headers=headers,
            content=gzip.compress(canonical_json(sent), compresslevel=1),
            timeout=_TIMEOUT,
        )
    except UnicodeEncodeError:
        raise UsageError("an argument is not valid text") from None
    except httpx.HTTPError as error:
        raise ConcelierError(f"{address} gave no answer: {type(error).__name__}: {error}") from None
    except (ImportError, ValueError, httpx.InvalidURL):
        # httpx's own message is left out, because it may hold the proxy's password.
        raise UsageError("HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY is unusable") from None
    if response.status_code != 200:
        raise _refusal(address, response)
    try:
        report = msgspec.json.decode(response.content, type=MatchReport)
    except (ValueError, RecursionError):
        raise ConcelierError(
            f"{address} answered with something that is no report of a match.", _MAY_BE_OLDER
        ) from None
    if (report.gate.rule if report.gate else None) != rule or report.watch != watch:
        raise ConcelierError(f"{address} did not apply the gate or the watch that was asked for.", _MAY_BE_OLDER)
    return report


def _address(server: str) -> str:
    """Checks the server's address. The errors do not repeat it, because a wrong address may hold a secret."""
    try:
        url = httpx.URL(server)
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("--server takes an address such as https://concelier.example")
    if url.userinfo or url.query or url.fragment:
        raise UsageError(f"--server takes an address with no password and no query; put the token in {TOKEN_VARIABLE}")
    return str(url).rstrip("/?#")


def _authorization() -> dict[str, str]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    # httpx would refuse such a header too, but with a message that quotes it.
    if not re.fullmatch("[!-~]*", token):
        raise UsageError(f"{TOKEN_VARIABLE} holds a space or another character that no token has")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _refusal(address: str, response: httpx.Response) -> ConcelierError:
    """Returns the error that the same fault would be in a local match, so that the exit status is the same."""
    status = f"{address} answered with HTTP {response.status_code}"
    if response.is_redirect:
        return ConcelierError(f"{status}, a redirect, which is not followed; give the server's final address")
    try:
        problem = msgspec.json.decode(response.content, type=_ServerProblem)
    except (ValueError, RecursionError):
        return ConcelierError(f"{status}, and not as Concelier does; check the address, and any proxy before it")
    lines = shortened(problem.message, _LONGEST_MESSAGE).split("\n")
    if response.status_code == 401:
        return ConcelierError(f"{status}: set {TOKEN_VARIABLE} to a valid token; `concelier token create` makes one")
    if response.status_code not in (400, 413, 414):
        return ConcelierError(f"{status}: {lines[0]}", *lines[1:])
    is_unknown_to_server = problem.message.startswith(("no parameter", "the body is not the JSON"))
    return UsageError(*lines, *[_MAY_BE_OLDER] * is_unknown_to_server)
