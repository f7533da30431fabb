"""Recognises packages that a vendor such as Echo or Root has rebuilt with backported fixes.

A rebuild is recognised by its version, as in `25.2+echo.1`, or by its name, as in `@rootio/semver`. These vendors
publish their own records, which are kept under separate keys such as `echo:pypi/lapwing`, so that the records never
match the plain package.
"""

import re
from functools import lru_cache
from typing import NamedTuple

# Each name is the vendor's OSV ecosystem in lower case, and also the type in the vendor's package keys.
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
    # The version that was rebuilt, and the number of this rebuild.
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
