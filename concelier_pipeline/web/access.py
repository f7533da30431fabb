"""The dependencies that admit a request. Every route needs one of `PUBLIC`, `CurrentToken` and `CurrentTenant`.

All three also check the Host header and the query string. Those checks are plain calls, not further dependencies,
because FastAPI takes longer to resolve a dependency than these checks take to run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import checked_slug, is_slug
from concelier_pipeline.store.opening import UnknownTenantError
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.addresses import is_loopback_host_header
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.query_string import check_query_string
from concelier_pipeline.web.state import WorkerState, worker_of
from concelier_pipeline.web.tokens import Token

TENANT_HEADER = "X-Stella-Tenant"

Result = TypeVar("Result")


def tokens_or_check_host(request: Request) -> dict[str, Token] | None:
    """The valid tokens by hash. A loopback server that has no token file checks the Host instead, and gives None."""
    worker = worker_of(request)
    tokens = worker.token_file.by_hash()
    if tokens is not None or not worker.on_loopback:
        return tokens or {}
    # This stops DNS rebinding: a web page can point its own name at 127.0.0.1, but the browser still sends that name.
    if not is_loopback_host_header(request.headers.get("host", "")):
        message = "without tokens this server answers only to localhost; `concelier token create` makes one"
        raise ApiError(403, "host_not_allowed", message)
    return None


async def _admit_without_token(request: Request) -> None:
    tokens_or_check_host(request)
    check_query_string(request)


class _TokenCheck(HTTPBearer):
    """Gives the caller's token, or None on a server that needs none. The base class puts the scheme in OpenAPI."""

    async def __call__(self, request: Request) -> Token | None:  # type: ignore[override]
        tokens = tokens_or_check_host(request)
        token = None if tokens is None else find_token(request.headers.get("authorization", ""), tokens)
        check_query_string(request)
        return token


def find_token(authorization: str, tokens: dict[str, Token]) -> Token:
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() == "bearer" and (token := tokens.get(sha256_hex(secret.encode().strip()))):
        return token
    message = "send a valid token as `Authorization: Bearer TOKEN`; `concelier token create` makes one"
    raise ApiError(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


PUBLIC = Depends(_admit_without_token)
CurrentToken = Annotated[Token | None, Depends(_TokenCheck(scheme_name="token"))]


@dataclass
class TenantReader:
    """Reads the tenant that the request named. Whether it exists shows at the first read."""

    name: str
    token: Token | None
    worker: WorkerState

    async def read(self, work: Callable[[Store], Result], quick: bool = False) -> Result:
        """See `StorePool.read`."""
        try:
            return await self.worker.stores.read(self.name, work, quick)
        except UnknownTenantError:
            raise _no_such_tenant(self.token) from None

    @property
    def may_write(self) -> bool:
        """A server that needs no token is its own machine's, as the command is."""
        return not self.token or self.token.may_write

    def author(self, stated: str | None) -> str:
        """Raises unless the caller may write. With a token, nobody can sign with another's name."""
        if not self.may_write:
            raise ApiError(
                403, "read_only", "this token only reads; `concelier token create --write` makes one that writes"
            )
        return self.token.name if self.token else stated or ""

    async def write(self, work: Callable[[Store], Result]) -> Result:
        try:
            return await self.worker.stores.run(self.name, work)
        except UnknownTenantError:
            raise _no_such_tenant(self.token) from None


def reader_of(request: Request, token: Token | None, tenant: str) -> TenantReader:
    if not is_slug(tenant) or (token and tenant not in token.tenants):
        raise _no_such_tenant(token)
    return TenantReader(tenant, token, worker_of(request))


def refuse_other_sites(request: Request) -> None:
    """For a request that writes. A browser tells where it comes from, and another port of this host is another site."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_ours = site == "same-origin" if site else not origin or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise ApiError(403, "cross_site", "this request came from another site, and changed nothing")


async def _tenant_reader(
    request: Request, token: CurrentToken, name: Annotated[str, Header(alias=TENANT_HEADER, min_length=1)]
) -> TenantReader:
    # If a proxy adds its header to the client's, neither may silently win.
    if len(request.headers.getlist(TENANT_HEADER)) > 1:
        raise ApiError(409, "tenant_invalid", f"{TENANT_HEADER} is given twice")
    try:
        checked_slug(name, "tenant")
    except UsageError as error:
        raise ApiError(409, "tenant_invalid", str(error)) from None
    return reader_of(request, token, name)


def _no_such_tenant(token: Token | None) -> ApiError:
    """A token gets the same answer for a forbidden tenant and a missing one, so it cannot find out which exist."""
    if token:
        return ApiError(403, "tenant_forbidden", "that tenant does not exist, or this token may not read it")
    return ApiError(404, "tenant_not_found", "that tenant does not exist; `concelier run --tenant NAME` makes one")


CurrentTenant = Annotated[TenantReader, Depends(_tenant_reader)]
