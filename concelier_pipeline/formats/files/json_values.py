"""Decodes one record's JSON, with a limit on the number of its values.

An erratum names the same thousands of products for each of its flaws. A repeated name is kept and counted only once.
"""

import re

import msgspec
from msgspec import Raw

from concelier_pipeline.model.canonical import JSON_DECODER

# Values are counted by their commas, before they take up memory.
MAX_VALUES = 5_000_000
MAX_NESTING = 128
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
# Bad input raises one of these.
INPUT_FAULTS = (ValueError, msgspec.DecodeError, RecursionError)

LIST_START = re.compile(rb"\s*\[")
OBJECT_START = re.compile(rb"\s*\{")

entries_of = msgspec.json.Decoder(list[Raw]).decode
members_of = msgspec.json.Decoder(dict[str, Raw]).decode
check_syntax = msgspec.json.Decoder(Raw).decode


class _ListOfVulnerabilities(msgspec.Struct):
    vulnerabilities: Raw = Raw()


_as_document = msgspec.json.Decoder(_ListOfVulnerabilities).decode


def check_values(count: int, limit: float) -> None:
    if count > limit:
        raise ValueError(f"holds more than {limit:,} values, which is the limit")


def decode_record(data: bytes, stored: bool = False) -> object:
    """Decodes one record. A `stored` record has no limit on its values, since it must always remain readable."""
    if len(data) <= MAX_VALUES:
        return JSON_DECODER.decode(data)
    # This raises for JSON Lines, so that the caller applies the limit to each line instead.
    check_syntax(data)
    limit, commas = float("inf") if stored else MAX_VALUES, data.count(b",")
    listed = _as_document(data).vulnerabilities if OBJECT_START.match(data) else Raw()
    if not LIST_START.match(memoryview(listed)):
        check_values(commas, limit)
        return JSON_DECODER.decode(data)
    flaws, repeats, unread = [], 0, commas
    texts: dict[str, str] = {}
    for entry in map(bytes, entries_of(listed)):
        unread -= entry.count(b",") + 1
        check_values(commas - unread - repeats, limit)
        flaws.append(JSON_DECODER.decode(entry))
        repeats += _share_texts(flaws[-1], texts)
    check_values(commas - repeats, limit)
    members = members_of(data).items()
    return {key: flaws if key == "vulnerabilities" else JSON_DECODER.decode(value) for key, value in members}


def _share_texts(value: object, texts: dict[str, str]) -> int:
    """Replaces each repeated string in the value's lists of strings with its first copy, to save memory.

    Returns the number of strings that were repeats.
    """
    if isinstance(value, list) and set(map(type, value)) == {str}:
        known = len(texts)
        value[:] = map(texts.setdefault, value, value)
        return len(value) - (len(texts) - known)
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(_share_texts(child, texts) for child in children)


def cause_of(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, UnicodeError):
        return "the text is not valid UTF-8, UTF-16 or UTF-32"
    if isinstance(error, msgspec.DecodeError):
        return f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"
    return str(error)
