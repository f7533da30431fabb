"""Parses a broker's URL. The URL holds credentials, so it is taken apart once and never shown."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from concelier_pipeline.model.errors import UsageError

# The pattern is strict on purpose: a lenient parser takes a password with a `/` in it for a host name, and shows it.
_URL = re.compile(
    r"(?P<scheme>nats|tls|rediss?)://"
    r"(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[0-9]*))?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class BrokerAddress:
    scheme: str
    host: str
    port: int
    database: int
    # If there is no password, NATS takes the user for a token.
    user: str = field(repr=False)
    password: str = field(repr=False)

    @property
    def kind(self) -> Literal["nats", "redis"]:
        return "redis" if self.scheme.startswith("redis") else "nats"

    @property
    def tls(self) -> bool:
        return self.scheme in ("tls", "rediss")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}" + (f"/{self.database}" if self.database else "")

    def without_secret(self, words: str) -> str:
        """Masks the secret in a message from a client library or a server, which may quote what it was sent."""
        secret = self.password or self.user
        return words.replace(secret, "***") if secret else words


def broker_address(url: str) -> BrokerAddress:
    found = _URL.fullmatch(url.strip())
    if not found or int(found["port"] or 0) > 65535:
        raise UsageError(
            "bus_url (CONCELIER_BUS_URL) must be SCHEME://[USER:PASSWORD@]HOST[:PORT][/DATABASE], with the scheme "
            "nats, tls (NATS over TLS), redis or rediss. Percent-encode any / ? # or % in the credentials."
        )
    scheme = found["scheme"].lower()
    return BrokerAddress(
        scheme,
        found["host"].lower(),
        int(found["port"] or (6379 if scheme.startswith("redis") else 4222)),
        int(found["database"] or 0),
        unquote(found["user"] or ""),
        unquote(found["password"] or ""),
    )
