"""Holds a feed's address and credentials, and checks the links and redirects that the feed gives."""

import base64
import ipaddress
import re
import socket
from contextlib import suppress
from urllib.parse import quote, unquote

import httpx

from concelier_pipeline.feeds.live.errors import FeedError, FileError
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.text import shortened

# A feed that was copied to a folder has URLs with this host name, and is read from the file system. It is never looked
# up in DNS.
LOCAL = "http://local.invalid"

_MOST_QUOTED = 200


class FeedAddress:
    def __init__(self, base: str, key: str = "") -> None:
        self.is_local = base.lower().startswith("file:")
        try:
            given = httpx.URL(LOCAL + base[len("file:") :].removeprefix("//") if self.is_local else base)
        except httpx.InvalidURL:
            raise FeedError("its address is no valid URL") from None
        self.url = given.copy_with(userinfo=b"", query=None, fragment=None)
        self.is_file = self.url.path.endswith((".json", ".csv", ".csv.gz"))
        self.folder = self.url.join(".") if self.is_file else httpx.URL(str(self.url).rstrip("/") + "/")
        self.digest = sha256_hex(str(self.url).rstrip("/").encode())[:16]
        self.has_credentials = bool(given.userinfo or given.query)
        self.parameter_names = frozenset(given.params)
        self._query = given.query
        self._login = base64.b64encode(f"{given.username}:{given.password}".encode()).decode() if given.userinfo else ""
        secrets = [key, self._login, given.username, given.password, given.query.decode()]
        # Some mirrors take their token in the path.
        secrets += [*given.params.values(), *(part for part in self.folder.path.split("/") if len(part) >= 16)]
        spellings = {spelling for secret in secrets if secret for spelling in (secret, quote(secret, safe=""))}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def file(self, path: str) -> httpx.URL:
        return listed_file(self.folder, path)

    def name(self, url: httpx.URL) -> str:
        """Returns the name under which a file is shown in messages."""
        if is_inside(url, self.folder):
            return url.path.removeprefix(self.folder.path)
        return "/".join(url.path.split("/")[-2:])

    def place(self, url: httpx.URL) -> str:
        return self.folder.path if self.is_local else url.netloc.decode()

    def signed(self, url: httpx.URL) -> tuple[httpx.URL, dict[str, str]]:
        """Returns the URL and headers of a request. Only the feed's own scheme, host and port get its credentials."""
        if _origin(url) != _origin(self.url):
            return url, {}
        if self._query not in url.query:
            url = url.copy_with(query=b"&".join(filter(None, (url.query, self._query))))
        return url, {"Authorization": f"Basic {self._login}"} if self._login else {}

    def quoted(self, words: object) -> str:
        """Shortens a message from a server or a library, and masks any credentials that the message repeats."""
        text = str(words)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return shortened(" ".join(text.split()), _MOST_QUOTED)

    def redirected(self, url: httpx.URL, location: str) -> httpx.URL:
        """Returns the target of a redirect, or raises FeedError if the redirect is unsafe.

        A service may redirect a download to another host, as GitHub does. It may not redirect from HTTPS to HTTP, or
        to a loopback or link-local address unless the feed's own address is of the same kind.
        """
        target = url.join(location).copy_with(userinfo=b"")
        if target.scheme not in ("https", url.scheme):
            raise FeedError(f"refused a redirect from {url.scheme} to {self.quoted(target.scheme)}")
        if _address_scope(target.host) not in ("network", _address_scope(self.url.host)):
            raise FeedError(f"refused a redirect to the {_address_scope(target.host)} address {target.host}")
        return target


def listed_file(folder: httpx.URL, path: str) -> httpx.URL:
    """Returns the URL of an unescaped path from a listing. Raises FileError if the path leads out of the folder."""
    return confined(folder.join(quote(path)), folder)


def confined(url: httpx.URL, folder: httpx.URL) -> httpx.URL:
    if not is_inside(url, folder):
        raise FileError("refused: it lies outside the feed's own host and path")
    return url


def is_inside(url: httpx.URL, folder: httpx.URL) -> bool:
    # Servers differ in which spellings they treat as `..`, so escaped and backslash spellings are refused too.
    climbs = re.search(r"[/\\]\.\.([/\\;]|$)", unquote(url.path))
    return _origin(url) == _origin(folder) and url.path.startswith(folder.path) and not (climbs or url.userinfo)


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _address_scope(host: str) -> str:
    if f".{host}".rstrip(".").endswith(".localhost"):
        return "loopback"
    with suppress(OSError, ValueError):
        # `inet_aton` also understands the unusual spellings of an IPv4 address, such as a single number.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_loopback or address.is_unspecified:
            return "loopback"
        if address.is_link_local:
            return "link-local"
    return "network"
