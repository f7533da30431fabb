"""Vendors such as Echo and Root rebuild other people's packages with fixes backported, and publish their own records.

A rebuild is told by its version, as `25.2+echo.1` is, or by its name, as `@rootio/semver` is. The vendor's records
are kept under keys of their own, such as `echo:pypi/lapwing`, so that they never reach the plain package.
"""

import re
from functools import lru_cache
from typing import NamedTuple

# Each is the vendor's OSV ecosystem in lower case, and the type in its keys.
REBUILDERS = ("echo", "root", "tuxcare")

_MARKS = {
    "echo": re.compile(r"\+echo\.(\d{1,9})$"),
    # On Alpine, Root's first rebuild of `-r2` is `-r20071`.
    "root": re.compile(r"(?:[-+.]root\.io\.|(?:(?<=-r\d)|(?<=-r\d\d))007)(\d{1,9})$"),
    "tuxcare": re.compile(r"(?:(?:\.post|-p)(\d{1,9}))?[-+.~]tuxcare(?:\.?(?:els)?(\d{1,9}))?$"),
}
_ROOT_NAME = re.compile(r"^(?:(npm:)@rootio/|(maven:)io\.root\.|(pypi:|(?:deb|apk):[^/]+/)rootio-)(?=.)")


class Rebuild(NamedTuple):
    vendor: str
    # The version that was rebuilt, and which rebuild of it this is.
    upstream_version: str
    number: int


@lru_cache(maxsize=1 << 12)
def rebuild_of(version: str) -> Rebuild | None:
    for vendor, mark in _MARKS.items():
        if (found := mark.search(version)) and found.start():
            return Rebuild(vendor, version[: found.start()], int(next(filter(None, found.groups()), 1)))
    return None


def without_root_prefix(key: str) -> str:
    """Returns the key of the package that Root has renamed: `npm:@rootio/babel__core` gives `npm:@babel/core`."""
    plain = _ROOT_NAME.sub(r"\1\2\3", key)
    if plain != key and plain.startswith("npm:") and "__" in plain:
        return "npm:@" + plain.removeprefix("npm:").replace("__", "/", 1)
    return plain


def rebuild_key(vendor: str, key: str) -> str:
    """Returns the key of the vendor's records about a package."""
    return f"{vendor}:{without_root_prefix(key).replace(':', '/', 1)}"


def upstream_key(key: str) -> str:
    """Reverses `rebuild_key`, and returns any other key as it is."""
    vendor, _, rest = key.partition(":")
    return rest.replace("/", ":", 1) if vendor in REBUILDERS and "/" in rest else key
