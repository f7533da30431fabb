"""Reads purls and CPEs as people type and paste them: with commas, quotes, bullets and comments around them.

A comma that stayed on `django@4.2.1,` would make the version unreadable, and each of Django's flaws a finding.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from concelier_pipeline.formats.sbom import Sbom, Unusable
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.cpe_query import cpe_argument
from concelier_pipeline.packages.identity.cpes import is_cpe
from concelier_pipeline.packages.identity.purl_query import parse_query

# Besides ASCII, these have typographic quotes, the full-width comma, the zero-width space and the byte-order mark.
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u200b\ufeff"
_SEPARATORS = ",;|\uff0c"
_BEFORE = f"{_QUOTES}{_SEPARATORS}([{{<-*\u2022 \t\xa0"
_AFTER = f"{_QUOTES}{_SEPARATORS}.\\ \t\xa0"
_OPENING = {")": "(", "]": "[", "}": "{", ">": "<"}
_NEXT_ITEM = re.compile(rf"(?<=[\s{_QUOTES}{_SEPARATORS}])(?=pkg:|cpe:)", re.IGNORECASE)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_NUMBERING = re.compile(r"^\s*\d{1,4}[.)]\s")
_LONGEST_SHOWN = 300


class TypedText(NamedTuple):
    purls: list[str]
    # A list that holds the lines which could not be read, if there are any. A match reports them as not checked.
    unreadable: list[Sbom]


def _without_punctuation(item: str) -> str:
    """Strips what surrounds a purl or a CPE. A closing bracket stays if the item opens it, as `1.2(react@18)` does."""
    item = item.lstrip(_BEFORE)
    unopened = {closing: item.count(closing) - item.count(opening) for closing, opening in _OPENING.items()}
    end = len(item)
    # A CPE may end in punctuation that a backslash escapes.
    while end and (item[end - 1] in _AFTER or unopened.get(item[end - 1], 0) > 0) and item[end - 2] != "\\":
        end -= 1
        unopened[item[end]] = unopened.get(item[end], 0) - 1
    return item[:end]


def _items(line: str) -> list[str]:
    return list(filter(None, map(_without_punctuation, _NEXT_ITEM.split(line))))


def tidied(arguments: Iterable[str]) -> list[str]:
    """Returns the purls and CPEs of some arguments. An argument with nothing in it stays, for the match to refuse."""
    return [item for argument in arguments for item in _items(argument) or [argument]]


def read_typed(text: str) -> TypedText:
    """Reads a text field, in which one bad line must not cost the results of the other lines."""
    purls, unusable = [], []
    for line in text.splitlines():
        for item in _items(_NUMBERING.sub("", _COMMENT.sub("", line))):
            if reason := _why_unreadable(item):
                unusable.append(Unusable(shortened(item, _LONGEST_SHOWN), reason, True))
            else:
                purls.append(item)
    return TypedText(purls, [Sbom((), tuple(dict.fromkeys(unusable)), 0)] if unusable else [])


def _why_unreadable(item: str) -> str | None:
    try:
        cpe_argument(item) if is_cpe(item) else parse_query(item)
    except UsageError as error:
        return str(error)
    if len(item.split()) > 1:
        return f"{shortened(item, _LONGEST_SHOWN)!r} has a space in it, so it is no single purl or CPE"
    return None
