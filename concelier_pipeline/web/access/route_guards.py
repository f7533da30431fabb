"""Defines the FastAPI dependencies that admit a request or refuse it.

Every route needs one of `PUBLIC`, `CurrentCaller`, `CurrentTenant` and `TenantWithToken`, or calls `caller_of` itself.
All of them also check the Host header and the query string. Those checks are plain calls, not further dependencies,
because FastAPI takes longer to resolve a dependency than these checks take to run.
"""

import getpass
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request, Security
from fastapi.security import HTTPBearer

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import checked_slug, is_slug
from concelier_pipeline.store.opening import UnknownTenantError
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.web.access.authentication import (
    Caller,
    bearer_secret,
    identify,
    tokens_or_check_host,
    unauthorized,
)
from concelier_pipeline.web.api.query_string import check_query_string
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.state import WorkerState, worker_of

TENANT_HEADER = "X-Stella-Tenant"

Result = TypeVar("Result")


async def _admit_without_token(request: Request) -> None:
    tokens_or_check_host(request)
    check_query_string(request)


def caller_of(request: Request) -> Caller:
    caller = identify(request, bearer_secret(request))
    check_query_string(request)
    return caller


class _TokenCheck(HTTPBearer):
    """Identifies the caller. It extends `HTTPBearer` so that the OpenAPI document lists the bearer scheme."""

    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        return caller_of(request)


PUBLIC = Depends(_admit_without_token)
CurrentCaller = Annotated[Caller, Depends(_TokenCheck(scheme_name="token"))]


@dataclass
class TenantReader:
    """Reads and writes the tenant that the request named. A missing tenant is noticed only at the first access."""

    name: str
    caller: Caller
    worker: WorkerState
    # The name that this browser last typed into a form.
    last_name: str = ""

    async def read(self, work: Callable[[Store], Result], quick: bool = False) -> Result:
        """Runs `work` on one snapshot of the tenant's store. `StorePool.read` explains `quick`."""
        try:
            return await self.worker.stores.read(self.name, work, quick)
        except UnknownTenantError:
            raise _no_such_tenant(self.caller) from None

    async def write(self, work: Callable[[Store], Result]) -> Result:
        """Runs `work` on the tenant's store, provided that the caller's token may write."""
        self.require_token()

        def write_if_allowed(store: Store) -> Result:
            if not self.may_write:
                message = "this token only reads; `concelier token create --write` makes one that writes"
                raise ApiError(403, "read_only", message)
            return work(store)

        try:
            return await self.worker.stores.run(self.name, write_if_allowed)
        except UnknownTenantError:
            raise _no_such_tenant(self.caller) from None

    def require_token(self) -> None:
        """Refuses a caller without a token. Call it before you read a watch, its findings or an upload."""
        if not self.caller.has_token:
            raise unauthorized()

    @property
    def may_write(self) -> bool:
        return self.caller.may_write

    def author(self, stated: str | None = None) -> str:
        """Returns the author to record for a write, which is normally the token's name.

        Only the holder of the sign-in link may state another name, as `--author` does on the command line.
        """
        return self.caller.name or stated or getpass.getuser()


def reader_of(request: Request, caller: Caller, tenant: str) -> TenantReader:
    if not (is_slug(tenant) and caller.may_read(tenant)):
        raise _no_such_tenant(caller)
    return TenantReader(tenant, caller, worker_of(request))


def refuse_other_sites(request: Request) -> None:
    """Refuses a request that a page of another site made. Call it for every request that writes.

    A browser names the request's origin in Sec-Fetch-Site or Origin. Another port of this host counts as another site.
    """
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_ours = site == "same-origin" if site else not origin or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise ApiError(403, "cross_site", "this request came from another site, and changed nothing")


async def _tenant_reader(
    request: Request, caller: CurrentCaller, name: Annotated[str, Header(alias=TENANT_HEADER, min_length=1)]
) -> TenantReader:
    """Returns the reader of the tenant in the header. `name` is declared only so that OpenAPI lists that header."""
    return tenant_in_header(request, caller)


def tenant_required() -> ApiError:
    return ApiError(409, "tenant_required", f"name the tenant in a header, such as `{TENANT_HEADER}: default`")


def tenant_in_header(request: Request, caller: Caller) -> TenantReader:
    name, *others = request.headers.getlist(TENANT_HEADER) or [""]
    if not name:
        raise tenant_required()
    # A proxy may add its own header to the client's. Neither value may silently win, so the request is refused.
    if others:
        raise ApiError(409, "tenant_invalid", f"{TENANT_HEADER} is given twice")
    try:
        checked_slug(name, "tenant")
    except UsageError as error:
        raise ApiError(409, "tenant_invalid", str(error)) from None
    return reader_of(request, caller, name)


async def _tenant_with_token(reader: Annotated[TenantReader, Depends(_tenant_reader)]) -> TenantReader:
    reader.require_token()
    return reader


def _no_such_tenant(caller: Caller) -> ApiError:
    """Returns the error for a tenant that is missing or forbidden.

    A token gets the same answer in both cases, so that its holder cannot find out which tenants exist.
    """
    if caller.tenants is not None:
        return ApiError(403, "tenant_forbidden", "that tenant does not exist, or this token may not read it")
    return ApiError(404, "tenant_not_found", "that tenant does not exist; `concelier run --tenant NAME` makes one")


CurrentTenant = Annotated[TenantReader, Depends(_tenant_reader)]
# This is for routes that write, or that show watches. The scope tells OpenAPI that the token is not optional.
TenantWithToken = Annotated[TenantReader, Security(_tenant_with_token, scopes=["token-holder"])]
