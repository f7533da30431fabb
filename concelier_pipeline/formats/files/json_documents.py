"""Reads JSON that holds records: a single record, a list, JSON Lines, a service's reply or a KEV catalogue.

Entries are decoded one at a time, so a bad entry does not spoil the others, and a large file is never in memory twice.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec import Raw

from concelier_pipeline.formats.files.json_lines import numbered_lines
from concelier_pipeline.formats.files.json_values import (
    INPUT_FAULTS,
    LIST_START,
    MAX_VALUES,
    OBJECT_START,
    cause_of,
    check_values,
    decode_record,
    entries_of,
    members_of,
)
from concelier_pipeline.formats.files.lookalikes import EMPTY_LIST, LIST_OF_IDS, describe
from concelier_pipeline.formats.records import read_record
from concelier_pipeline.formats.values.fields import Fields, Json
from concelier_pipeline.model.canonical import JSON_DECODER
from concelier_pipeline.model.problems import rejected
from concelier_pipeline.model.reading import Catalogue, Part, Reading

MAX_BAD_ENTRIES = 100_000
# A file may hold more values than the limit for one record, provided that they average at least this many bytes.
# Shorter values cannot be advisories or product ids.
MIN_BYTES_PER_VALUE = 7

_KEV_KEYS = frozenset({"catalogVersion", "dateReleased"})
# The keys that hold the records in a reply of OSV's API, in a reply of CVE Services, and in a list saved by PowerShell.
_WRAPPED_LISTS = ("vulns", "cveRecords", "value")
_ID_AND_DATE = re.compile(rb'\{"id":"[^"]*","modified":"[^"]*"\}')
_FIRST_ENTRY_OF_FEED = re.compile(rb'\s*\[\s*\{\s*"(cveID"|cve"\s*:\s*\{)')


def read_json(name: str, data: bytes, source: str | None) -> Reading:
    """Reads all records in the data. Raises one of `INPUT_FAULTS` if the document as a whole cannot be read."""
    if len(data) > MAX_VALUES:
        check_values(data.count(b","), max(MAX_VALUES, len(data) // MIN_BYTES_PER_VALUE))
    if LIST_START.match(data):
        return _read_list(name, data, source)
    return _read_object(name, data, source)


def _read_list(name: str, data: bytes | Raw, source: str | None) -> Reading:
    return read_entries(name, _numbered_entries(data), source)


def read_part(name: str, data: bytes, part: Part, source: str | None) -> Reading:
    entries = numbered_lines(data, part.first) if part.of == "lines" else _numbered_entries(data, part.first)
    return read_entries(name, entries, source, in_feed=part.of == "page", beside_advisories=True)


def _numbered_entries(data: bytes | Raw, first: int = 1) -> Iterator[tuple[int, bytes]]:
    return enumerate(map(bytes, entries_of(data)), first)


def read_entries(
    name: str,
    entries: Iterable[tuple[int, bytes]],
    source: str | None,
    in_feed: bool = False,
    beside_advisories: bool = False,
) -> Reading:
    """Reads the numbered entries of a list or of JSON Lines.

    An entry that is not an advisory is rejected if another entry is an advisory, or if the entries come from a feed's
    page or catalogue. Otherwise the whole list is skipped, as a list of something else.
    """
    reading = Reading([], [])
    holds_advisories = in_feed or beside_advisories
    first_skip = None
    for number, data in entries:
        part = f"{name}#{number}"
        try:
            found = _read_record(data, source) if in_feed else _read_object(part, data, source)
        except INPUT_FAULTS as error:
            found = Reading(rejections=[rejected(part, cause_of(error), data)])
        if found.catalogue:
            found = Reading(rejections=[rejected(part, "a KEV catalogue is a snapshot, and must be a file of its own")])
        if found.skip:
            # A harmless empty entry must not hide a later cause, or the whole list would be reported as empty.
            if not first_skip or first_skip.kind == "harmless":
                first_skip = found.skip
            # If saved replies were joined into one file, an empty reply among them is not a fault.
            if found.skip.kind != "harmless":
                reading.rejections.append(rejected(part, found.skip.cause, data))
        else:
            holds_advisories = True
            reading.records.extend(found.records)
            reading.rejections.extend(found.rejections)
        if len(reading.rejections) > MAX_BAD_ENTRIES:
            if holds_advisories:
                raise ValueError(f"more than {MAX_BAD_ENTRIES:,} of its entries cannot be read")
            break
    if not holds_advisories:
        return Reading(skip=first_skip or EMPTY_LIST)
    if (
        reading.records
        and not beside_advisories
        and all(_ID_AND_DATE.fullmatch(record.upstream) for record in reading.records)
    ):
        return Reading(skip=LIST_OF_IDS)
    return reading


def _read_object(name: str, data: bytes, source: str | None) -> Reading:
    if b'"vulnerabilities"' in data and OBJECT_START.match(data):
        members = members_of(data)
        if _is_envelope(members) or _is_bare_envelope(members):
            return _read_envelope(name, members, source)
    # A wrapper around a list is rare, so it is looked for last, unless the file is too large to be one record.
    large = len(data) > MAX_VALUES
    if large and (wrapped := _wrapped_list(data)):
        return _read_list(name, wrapped, source)
    reading = _read_record(data, source)
    if reading.skip and not large and (wrapped := _wrapped_list(data)):
        return _read_list(name, wrapped, source)
    return reading


def _wrapped_list(data: bytes) -> Raw | None:
    members = members_of(data) if OBJECT_START.match(data) else {}
    lists = (members[key] for key in _WRAPPED_LISTS if key in members)
    return next((entries for entries in lists if LIST_START.match(memoryview(entries))), None)


def _read_record(data: bytes, source: str | None) -> Reading:
    value = decode_record(data)
    if record := read_record(value, source):
        return Reading([record])
    if isinstance(value, dict) and (_KEV_KEYS.issubset(value) or value.get("format") == "NVD_CVE"):
        raise ValueError("a page inside a page" if "vulnerabilities" in value else "`vulnerabilities` is missing")
    return Reading(skip=describe(value))


def _is_envelope(members: dict[str, Raw]) -> bool:
    return "vulnerabilities" in members and ("resultsPerPage" in members or not _KEV_KEYS.isdisjoint(members))


def _is_bare_envelope(members: dict[str, Raw]) -> bool:
    """Tells whether the object is an NVD page or a KEV catalogue that has lost its header and kept only its list.

    The first entry decides, because CSAF, SBOMs and scanners' reports also have a list called `vulnerabilities`.
    """
    entries = members.get("vulnerabilities")
    return entries is not None and "document" not in members and bool(_FIRST_ENTRY_OF_FEED.match(memoryview(entries)))


def _read_envelope(name: str, members: dict[str, Raw], source: str | None) -> Reading:
    if not LIST_START.match(memoryview(members["vulnerabilities"])):
        raise ValueError("`vulnerabilities` must be a list")
    entries = entries_of(members["vulnerabilities"])
    reading = read_entries(name, enumerate(map(bytes, entries), 1), source, in_feed=True)
    if _KEV_KEYS.isdisjoint(members):
        return reading if entries else Reading(skip=EMPTY_LIST)
    header: Json = {key: JSON_DECODER.decode(members[key]) for key in ("count", "dateReleased") if key in members}
    complete = header.get("count") == len(entries) and not reading.rejections
    return Reading(reading.records, reading.rejections, Catalogue(Fields().time(header, "dateReleased"), complete))
