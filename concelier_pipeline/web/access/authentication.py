"""Identifies who sent a request, and what they may do."""

from typing import NamedTuple

from fastapi import Request

from concelier_pipeline.web.access.addresses import is_loopback_host_header
from concelier_pipeline.web.access.token_file import Token, hash_of_secret
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.state import worker_of


class Caller(NamedTuple):
    # The token's id or, for the holder of the sign-in link, "owner". It is None for a caller without a valid token.
    id: str | None
    # The tenants that the caller may read. None means every tenant.
    tenants: tuple[str, ...] | None
    may_write: bool
    # The author that is recorded for everything the caller writes. A caller without a name may state any author.
    name: str | None = None

    @property
    def has_token(self) -> bool:
        return self.id is not None

    def may_read(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants


# A caller without a token, who may be any account on this machine. It may read advisories, but not watches or uploads.
ANONYMOUS = Caller(None, tenants=None, may_write=False)
# The holder of the sign-in link that the server printed. That person may do whatever the command line can.
OWNER = Caller("owner", tenants=None, may_write=True)


def tokens_or_check_host(request: Request) -> dict[str, Token] | None:
    """Returns the valid tokens by their hashes, or None if this server does not require a token.

    Only a loopback server without a token file requires none. Such a server checks the Host header instead.
    """
    worker = worker_of(request)
    tokens = worker.token_file.by_hash()
    if tokens is not None or not worker.on_loopback:
        return tokens or {}
    # This stops DNS rebinding: a web page can point its own name at 127.0.0.1, but the browser still sends that name.
    if not is_loopback_host_header(request.headers.get("host", "")):
        message = "without tokens this server answers only to localhost; `concelier token create` makes one"
        raise ApiError(403, "host_not_allowed", message)
    return None


def identify(request: Request, secret: str) -> Caller:
    """Returns the caller who holds this secret.

    A wrong or empty secret gives `ANONYMOUS`, or raises a 401 error if this server requires a token.
    """
    tokens = tokens_or_check_host(request)
    if secret:
        secret_hash = hash_of_secret(secret)
        if tokens and (token := tokens.get(secret_hash)):
            return Caller(token.id, token.tenants, token.may_write, token.name)
        if secret_hash == worker_of(request).sign_in_secret_hash:
            return OWNER
    if tokens is not None:
        raise unauthorized()
    return ANONYMOUS


def bearer_secret(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def unauthorized() -> ApiError:
    message = "send a valid token as `Authorization: Bearer TOKEN`; `concelier token create` makes one"
    return ApiError(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
