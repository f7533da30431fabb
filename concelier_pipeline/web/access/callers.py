"""Who sent a request, and what they may do."""

from typing import NamedTuple

from fastapi import Request

from concelier_pipeline.web.access.addresses import is_loopback_host_header
from concelier_pipeline.web.access.tokens import Token, hash_of_secret
from concelier_pipeline.web.errors import ApiError
from concelier_pipeline.web.state import worker_of


class Caller(NamedTuple):
    # A token's id, or another word that no token has as its id. It is None for a caller without a valid token.
    id: str | None
    # None stands for every tenant.
    tenants: tuple[str, ...] | None
    may_write: bool
    # The author of all that the caller writes. Without one, the caller may state any name.
    name: str | None = None

    @property
    def has_token(self) -> bool:
        return self.id is not None

    def may_read(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants


# Any account on this machine. It may read advisories, but neither watches nor uploads.
ANONYMOUS = Caller(None, tenants=None, may_write=False)
# Whoever has the sign-in link that the server printed. That person may do what the command can.
OWNER = Caller("owner", tenants=None, may_write=True)


def tokens_or_check_host(request: Request) -> dict[str, Token] | None:
    """Returns the valid tokens by hash. A loopback server without a token file checks the Host, and returns None."""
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
    """Returns the holder of this secret. A wrong or empty one is `ANONYMOUS`, or an error if all need a token."""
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
