"""Extracts the words for a linkset's text search. We split the text ourselves, so that all stores agree."""

import re
import unicodedata
from collections.abc import Iterator

from concelier_pipeline.linking.build import Built

MOST_WORDS = 50_000
_LONGEST_WORD = 48

_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
# This table translates UTF-8 bytes, which is several times quicker than translating text that is not all ASCII.
_PUNCTUATION_TO_SPACE = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
# Chinese and Japanese have no spaces, so each of their characters is a word.
_NO_SPACES = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_NO_SPACES}]+|(?=\w)[{_NO_SPACES}]")
# CVE and CWE ids are also kept whole. If it were only split into words, CVE-2020-1234 would be found in any text with
# another CVE of 2020 and the number 1234.
_CVE_OR_CWE_ID = re.compile(r"c(?:ve-[0-9]{4}|we)-[0-9]+")


def words_in(text: str) -> set[str]:
    """Returns the text's words: its runs of letters and digits, in lower case and without accents."""
    text = text.lower()
    words = set(text.encode(errors="replace").translate(_PUNCTUATION_TO_SPACE).decode().split())
    if not text.isascii():
        for run in [run for run in words if not run.isascii()]:
            words.remove(run)
            words.update(_WORD.findall(_without_accents(run)))
    words.update(name.replace("-", "") for name in _CVE_OR_CWE_ID.findall(text))
    return words if max(map(len, words), default=0) <= _LONGEST_WORD else {word[:_LONGEST_WORD] for word in words}


def _without_accents(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)).casefold()


def words_of(built: Built) -> str:
    """Returns the linkset's words, sorted and joined by spaces. If there are too many, the shortest are kept."""
    words = sorted(words_in(" ".join(dict.fromkeys(filter(None, _texts(built))))))
    return " ".join(words if len(words) <= MOST_WORDS else sorted(sorted(words, key=len)[:MOST_WORDS]))


def _texts(built: Built) -> Iterator[str | None]:
    linkset = built.linkset
    yield from (
        linkset.advisory_id,
        *linkset.aliases,
        *linkset.covers,
        *(weakness.cwe for weakness in linkset.weaknesses),
    )
    for member in built.members:
        yield from (member.specific.title, member.description)
        if not member.in_other_linkset:
            yield from (member.observation.title, *member.observation.upstream)
        for entry in (*member.specific.affected, *member.counted.affected):
            yield entry.package or (entry.key or "").partition(":")[2]
