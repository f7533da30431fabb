"""Orders the versions in CPEs, and converts between the two ways to write an update."""

import re
from functools import lru_cache

from concelier_pipeline.packages.identity.cpes import ANY, NA, Cpe

_PRERELEASES = ("dev", "snapshot", "alpha", "beta", "milestone", "pre", "preview", "rc")
_SHORT_PRERELEASES = {"a": "alpha", "b": "beta", "m": "milestone", "cr": "rc"}
_PLAIN_RELEASE = ("final", "ga", "release")
_BEFORE_RELEASE, _RELEASE, _AFTER_RELEASE, _NUMBER = range(4)

# A lone letter, as in OpenSSL's 1.0.1f, is part of the version.
_WITH_UPDATE = re.compile(r"([0-9]+(?:\.[0-9]+)*)(?:[-._ ]([a-z].*)|([a-z]+[-._]?[0-9].*|alpha|beta|rc))")

_Order = tuple[tuple[int, int, str], ...]


@lru_cache(maxsize=1 << 14)
def version_order(version: str) -> _Order | None:
    """Returns a version's sort key, or None if the version does not start with a number.

    CPE defines no order. In ours, 1.0rc1 < 1.0 = 1.0.0 < 1.0a < 1.0p1 < 1.0.1.
    """
    parts = re.findall(r"[0-9]{1,30}|[a-z]+", version.lower().removeprefix("v"))
    if not parts or not parts[0].isdigit():
        return None
    order: list[tuple[int, int, str]] = []
    for part, following in zip([*parts, ""], [*parts[1:], "", ""], strict=True):
        if part.isdigit():
            order.append((_NUMBER, int(part), ""))
        elif part not in _PLAIN_RELEASE:
            while order and order[-1] == (_NUMBER, 0, ""):
                order.pop()
            # OpenSSL's 1.0.2b comes after 1.0.2, and Python's 3.9.0b1 before 3.9.0.
            word = _SHORT_PRERELEASES.get(part, part) if following.isdigit() else part
            if word in _PRERELEASES:
                order.append((_BEFORE_RELEASE, _PRERELEASES.index(word), ""))
            else:
                order.append((_AFTER_RELEASE if word else _RELEASE, 0, word))
    return tuple(order)


def split_update(version: str) -> tuple[str, str | None]:
    """Splits a version from its update, if it has one: `8.5p1` gives `8.5` and `p1`."""
    found = _WITH_UPDATE.fullmatch(version.lower())
    return (found[1], found[2] or found[3]) if found else (version, None)


def joined(cpe: Cpe) -> Cpe:
    """Moves the update into the version (`8.5-p1`), which is how the software itself and CVE records give it."""
    is_joinable = cpe.version not in (ANY, NA) and cpe.update[0].isalpha()
    return cpe._replace(version=f"{cpe.version}-{cpe.update}", update=NA) if is_joinable else cpe


def apart(cpe: Cpe) -> Cpe:
    """Moves the update out of the version into its own field (`8.5:p1`), which is how NVD mostly writes it."""
    version, update = split_update(cpe.version)
    return cpe._replace(version=version, update=update) if update and cpe.update in (ANY, NA) else cpe


def is_same_update(first: str, second: str) -> bool:
    """Tells whether two spellings mean the same update, as `m1` and `milestone1` do."""
    return version_order(f"1-{first}") == version_order(f"1-{second}")
