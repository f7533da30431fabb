"""Splits and joins purls.

We do not use packageurl-python: it would put npm names in lower case, refuse sloppy purls and slow every start.
"""

import re
from urllib.parse import quote, unquote, urlencode

from msgspec import Struct

MAX_PURL_LENGTH = 4096
_TYPE = re.compile(r"[a-z][a-z0-9.+-]*")
# Matches the escapes of `!`, `+`, `,`, `:`, `^` and `~`, which versions have and which separate no parts of a purl.
_NEEDLESS_ESCAPE = re.compile("%(?:21|2B|2C|3A|5E|7E)", re.IGNORECASE)


class Purl(Struct, frozen=True):
    type: str
    # The namespace and the name, decoded and joined by `/`.
    path: str
    version: str | None
    qualifiers: dict[str, str]
    subpath: str = ""


def is_purl(text: str) -> bool:
    return text.lower().startswith("pkg:")


def split_purl(text: str) -> Purl:
    """Splits a purl into its parts. Raises ValueError, with the cause, if the text is no valid purl."""
    if len(text) > MAX_PURL_LENGTH:
        raise ValueError(f"it is longer than {MAX_PURL_LENGTH} characters")
    scheme, _, rest = text.strip().partition(":")
    if scheme.lower() != "pkg":
        raise ValueError('it does not start with "pkg:"')
    rest, _, subpath = rest.partition("#")
    rest, _, query = rest.partition("?")
    kind, _, path = rest.strip("/").partition("/")
    if not _TYPE.fullmatch(kind.lower()):
        raise ValueError("it has no valid type")
    # An `@` at the start of the path is an npm scope that was left unescaped.
    # pnpm's versions contain further `@` signs, as in `1.2.3(react@18.2.0)`.
    at = max(path.find("@", 1), path.find("@")) if kind.lower() == "npm" else path.rfind("@")
    is_scope = at == 0 and "/" in unquote(path)
    path, version = (path, "") if at < 0 or is_scope else (path[:at], unquote(path[at + 1 :]).strip())
    if path.endswith("/") or not (path := tidy_path(unquote(path))):
        raise ValueError("it has no package name")
    pairs = (pair.partition("=") for pair in query.split("&"))
    qualifiers = {key.lower(): unquote(value) for key, _, value in pairs if value}
    return Purl(kind.lower(), path, version or None, qualifiers, tidy_path(unquote(subpath)))


def tidy_path(path: str) -> str:
    return "/".join(filter(None, map(str.strip, path.split("/"))))


def join_purl(kind: str, path: str) -> str:
    return f"pkg:{kind}/{quote(path, safe='/:', errors='replace')}"


def purl_text(parts: Purl) -> str:
    """Writes a purl in its standard form. It is the reverse of `split_purl`."""
    version = f"@{quote(parts.version, safe=':', errors='replace')}" if parts.version else ""
    qualifiers = urlencode(sorted(parts.qualifiers.items()), safe="/:", errors="replace", quote_via=quote)
    subpath = f"#{quote(parts.subpath, errors='replace')}" if parts.subpath else ""
    return f"{join_purl(parts.type, parts.path)}{version}{'?' if qualifiers else ''}{qualifiers}{subpath}"


def readable_purl(text: str) -> str:
    """Returns a purl as people are shown it: `@1:2.3+deb11` for `@1%3A2.3%2Bdeb11`. Other text stays as it is.

    The result names the same package and build, so a person can copy it into a command.
    """
    if not is_purl(text):
        return text
    name, mark, qualifiers = _NEEDLESS_ESCAPE.sub(lambda escape: unquote(escape[0]), text).partition("?")
    return name + mark + qualifiers.replace("%40", "@")


def with_version(purl: str, version: str) -> str:
    """Adds a version to a purl that has no version."""
    name, *rest = re.split(r"([?#])", purl.strip(), maxsplit=1)
    return f"{name.removesuffix('@')}@{quote(version, safe=':', errors='replace')}{''.join(rest)}"
