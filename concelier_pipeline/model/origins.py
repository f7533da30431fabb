"""Handles origins. An origin says where a file is: a path, or `archive.zip!member.json`."""

import re
from itertools import takewhile

_SEPARATORS = "/!"


def lies_within(origin: str, root: str) -> bool:
    return origin.startswith(root) and origin[len(root) : len(root) + 1] in _SEPARATORS


def common_place(*origins: str) -> str:
    """Returns the innermost file, archive or folder that holds all the origins. Empty (unknown) origins are ignored."""
    known = sorted(set(filter(None, origins)))
    if len(known) < 2:
        return "".join(known)
    steps = zip(*(re.split(r"(?=[/!])", origin) for origin in known), strict=False)
    return "".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, steps)) or "/"


def base_name(origin: str) -> str:
    return origin.replace("!", "/").rpartition("/")[2]
