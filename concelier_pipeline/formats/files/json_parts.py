"""Cuts a large file of many records into parts, so that it is never whole in memory and all cores can read it."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

import msgspec
from msgspec import Raw

from concelier_pipeline.formats.files.json_documents import read_json
from concelier_pipeline.formats.files.json_values import INPUT_FAULTS, entries_of
from concelier_pipeline.model.reading import InputFile, Part, PartOf

PART_BYTES = 2 << 20
# A file is cut only if it is larger than this many times `PART_BYTES`. That size is also the limit for one part.
_LARGE_FILE_FACTOR = 8
# If a file's entries average fewer bytes than this, they are not advisories. The file is then read whole, so that the
# limit on bad entries applies.
_SHORTEST_ENTRY = 200
_MOST_TRIES = 100

_BOM = b"\xef\xbb\xbf"
_FIRST_KEY = rb'(?=\s*\{\s*("[^"]*"))'
_LIST_HEAD = re.compile(rb"(?:%b)?\s*\[%b" % (_BOM, _FIRST_KEY))
_PAGE_HEAD = re.compile(rb'(?:%b)?\s*\{[^\[\]{}]*"vulnerabilities"\s*:\s*\[(?=\s*\{\s*("cve")\s*:\s*\{)' % _BOM)


class _RawVulnerabilities(msgspec.Struct):
    vulnerabilities: Raw


class _Cut(NamedTuple):
    start: int
    end: int
    entries: int


def parts_of(name: str, stream: IO[bytes], size: int) -> Iterator[InputFile] | None:
    """Returns the parts of a large file, or None if the file is small, has another shape, or is broken.

    After None the caller reads the file whole, so that a broken file gets its usual error message.
    """
    if size <= _LARGE_FILE_FACTOR * PART_BYTES:
        return None
    start = _read(stream, 0, PART_BYTES)
    head = _PAGE_HEAD.match(start) or _LIST_HEAD.match(start)
    shape: PartOf = "lines" if not head else "page" if head.re is _PAGE_HEAD else "list"
    try:
        cuts = list(_cuts_in_list(stream, size, head) if head else _cuts_in_lines(stream, size))
        # An entry that is not an advisory is a fault only if the file also holds an advisory. A part cannot see the
        # other parts, so the file is cut only if its first entry is a full record.
        first = entries_of(_data(stream, cuts[0], shape))[0] if head else start.removeprefix(_BOM).partition(b"\n")[0]
        records = read_json(name, bytes(first), None).records
    except INPUT_FAULTS:
        return None
    if not records or records[0].observation.stub or sum(cut.entries for cut in cuts) * _SHORTEST_ENTRY > size:
        return None
    return _parts(name, stream, cuts, shape)


def _parts(name: str, stream: IO[bytes], cuts: list[_Cut], shape: PartOf) -> Iterator[InputFile]:
    number = 1
    for cut in cuts:
        yield InputFile(name, _data(stream, cut, shape), part=Part(shape, number))
        number += cut.entries


def _data(stream: IO[bytes], cut: _Cut, shape: PartOf) -> bytes:
    data = _read(stream, cut.start, cut.end - cut.start)
    return data if shape == "lines" else b"[%b]" % data


def _read(stream: IO[bytes], start: int, size: int) -> bytes:
    stream.seek(start, io.SEEK_SET)
    return stream.read(size)


def _cuts_in_lines(stream: IO[bytes], size: int) -> Iterator[_Cut]:
    start = 0
    while start < size:
        data = _read(stream, start, PART_BYTES) + stream.readline(_LARGE_FILE_FACTOR * PART_BYTES)
        end = start + len(data)
        if not data.endswith(b"\n") and end != size:
            raise ValueError("a line is too long")
        yield _Cut(start, end, data.count(b"\n"))
        start = end


def _cuts_in_list(stream: IO[bytes], size: int, head: re.Match[bytes]) -> Iterator[_Cut]:
    """Yields the byte ranges of the parts of a JSON list.

    Most entries begin with the same key, so a comma before that key is a candidate for a cut. The comma really lies
    between two entries if the text before it parses as a list.
    """
    between = re.compile(rb"\}(\s*,)(?=\s*\{\s*%b)" % re.escape(head[1]))
    start = head.end()
    while size - start > _LARGE_FILE_FACTOR * PART_BYTES // 2:
        window = _read(stream, start, _LARGE_FILE_FACTOR * PART_BYTES // 2)
        for place in islice(between.finditer(window, PART_BYTES), _MOST_TRIES):
            try:
                count = len(entries_of(b"[%b]" % window[: place.start(1)]))
            except msgspec.DecodeError:
                continue
            yield _Cut(start, start + place.start(1), count)
            start += place.end(1)
            break
        else:
            raise ValueError("no place between two entries was found")
    # The rest of the file must form a whole document when the file's head is put before it.
    document = head[0].removeprefix(_BOM) + _read(stream, start, size - start)
    is_page = head.re is _PAGE_HEAD
    last = (
        bytes(msgspec.json.decode(document, type=_RawVulnerabilities).vulnerabilities) if is_page else document.strip()
    )
    yield _Cut(start, start + len(last) - len(b"[]"), len(entries_of(last)))
