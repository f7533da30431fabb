"""Who is asking, and for which tenant."""

from collections.abc import Mapping

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.web.addresses import names_loopback
from concelier_pipeline.web.problems import Refusal
from concelier_pipeline.web.tokens import Token, TokenFile

TENANT_HEADER = "X-Stella-Tenant"

# As ASGI gives them: bytes, with names in lower case.
Headers = Mapping[bytes, bytes]


class Guard:
    def __init__(self, tokens: TokenFile, on_loopback: bool) -> None:
        self._tokens = tokens
        self._on_loopback = on_loopback

    def admit(self, headers: Headers, public: bool) -> Token | None:
        """The caller's token. None where none is needed."""
        known = self._tokens.by_hash()
        if known is None and self._on_loopback:
            # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
            if not names_loopback(headers.get(b"host", b"").decode("latin-1")):
                message = "without tokens this server answers only to localhost; `concelier token create` makes one"
                raise Refusal(403, "host_not_allowed", message)
            return None
        if public:
            return None
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if known and scheme.lower() == b"bearer" and (token := known.get(sha256_hex(secret.strip()))):
            return token
        message = "send a valid token as `Authorization: Bearer TOKEN`; `concelier token create` makes one"
        raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def tenant_of(headers: Headers, token: Token | None) -> str:
    named = headers.get(b"x-stella-tenant")
    if not named:
        raise Refusal(409, "tenant_required", f"name the tenant in a header, such as `{TENANT_HEADER}: default`")
    try:
        tenant = checked_slug(named.decode("latin-1"), "tenant")
    except UsageError as error:
        raise Refusal(409, "tenant_invalid", str(error)) from None
    if token and tenant not in token.tenants:
        raise no_such_tenant(token)
    return tenant


def no_such_tenant(token: Token | None) -> Refusal:
    """A token gets one answer for tenants that it may not read and for those that do not exist."""
    if token:
        return Refusal(403, "tenant_forbidden", "that tenant does not exist, or this token may not read it")
    return Refusal(404, "tenant_not_found", "that tenant does not exist; `concelier run --tenant NAME` makes one")
