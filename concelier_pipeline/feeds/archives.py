"""Unpacks one input into the plain files that it holds.

Archives and compression are recognised by their content, and may be nested.
"""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import IO, Any

import zstandard

from concelier_pipeline.feeds import limits, tars, zips
from concelier_pipeline.feeds.limits import Budget, ExpansionError, check_size, spooled, streamed
from concelier_pipeline.feeds.selection import (
    UNWALKED,
    Choice,
    choose,
    skipped_by_name,
    starts_like_json,
    unwalked_folder,
)
from concelier_pipeline.feeds.zstandard_files import ZstandardFile
from concelier_pipeline.formats import epss
from concelier_pipeline.formats.files.json_parts import parts_of
from concelier_pipeline.formats.files.names import (
    ARCHIVE_SUFFIXES,
    COMPRESSION_SUFFIXES,
    JSON_LINES_SUFFIXES,
    plain_name,
)
from concelier_pipeline.model.problems import EMPTY_FILE, skipped
from concelier_pipeline.model.reading import InputFile, unopened
from concelier_pipeline.model.text import shortened

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": ZstandardFile,
    # `pzstd` starts with a frame that holds no data.
    b"\x50\x2a\x4d\x18": ZstandardFile,
}
_PACKED = (*_ZIP, *_DECOMPRESSORS)
_TAR_MAGIC_AT = 257
_HEAD = 512
_SMALL_MEMBER = limits.MIB
_UNRECOGNISED = skipped("it starts like no JSON record, EPSS file or archive")
_FAULTS = (
    EOFError,
    OSError,
    OverflowError,
    RecursionError,
    ValueError,
    lzma.LZMAError,
    struct.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
)


def unpack(name: str, stream: IO[bytes], size: int, choice: Choice) -> Iterator[InputFile]:
    """Yields the plain files in an input. `stream` must be seekable, and holds `size` bytes."""
    try:
        yield from _Unpacker(size).contents(name, stream, choice, 0)
    except (ExpansionError, *_FAULTS) as error:
        yield unreadable(name, error)


def unreadable(name: str, error: Exception) -> InputFile:
    if isinstance(error, OSError) and error.strerror:
        return unopened(name, f"cannot be read: {error.strerror}")
    if isinstance(error, ValueError | ExpansionError):
        return unopened(name, str(error))
    detail = "it ends too soon" if isinstance(error, struct.error | EOFError) else error
    return unopened(name, f"broken or truncated archive: {detail}")


class _Unpacker:
    def __init__(self, size: int) -> None:
        self._budget = Budget(size)
        self._skipped_folder = ""

    def contents(
        self, name: str, stream: IO[bytes], choice: Choice, depth: int, is_decompressed: bool = False
    ) -> Iterator[InputFile]:
        head = _head(stream)
        if not (head or is_decompressed) and choice is Choice.READ and name.lower().endswith(COMPRESSION_SUFFIXES):
            # A compressed file is never empty, even if its content is, so this file is broken.
            yield unopened(name, EMPTY_FILE)
        elif _is_plain(head):
            skip = choice is Choice.READ_IF_RECOGNISED and not (starts_like_json(head) or epss.recognises(head))
            yield from [InputFile(name, problem=_UNRECOGNISED)] if skip else _read_plain(name, stream)
        elif depth >= limits.MAX_ARCHIVE_DEPTH:
            raise ValueError(f"archives are nested more than {limits.MAX_ARCHIVE_DEPTH} deep, which is the limit")
        elif _is_tar(head):
            for member, content in tars.members(stream):
                yield from self._member(name, member.name, self._from_tar, member, content, depth + 1)
        elif not head.startswith(_ZIP):
            decompressor = next(opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic))
            with decompressor(stream) as inner:
                yield from self.contents(name, streamed(inner.read, self._budget), choice, depth + 1, True)
        elif stream.seekable():
            for entry in zips.members(stream):
                yield from self._member(name, entry.name, self._from_zip, entry, stream, depth + 1)
        else:
            with spooled(stream, limits.MAX_INNER_ARCHIVE_SIZE) as copy:
                yield from self.contents(name, copy, choice, depth)

    def _member(
        self, archive: str, path: str, read: Callable[..., Iterable[InputFile]], *where: object
    ) -> Iterator[InputFile]:
        """Reads one member of an archive. A fault in the member does not stop the other members from being read."""
        self._budget.spend(limits.MEMBER_COST)
        name = f"{archive}!{path}"
        if len(path) > limits.MAX_MEMBER_NAME:
            yield unopened(f"{archive}!{shortened(path)}", f"its name passes {limits.MAX_MEMBER_NAME:,} characters")
        elif folder := unwalked_folder(path):
            if self._skipped_folder != (skipped := f"{archive}!{folder}"):
                self._skipped_folder = skipped
                yield InputFile(skipped, problem=UNWALKED)
        elif (choice := choose(path)) is Choice.SKIP:
            yield InputFile(name, problem=skipped_by_name(path))
        else:
            try:
                yield from read(name, choice, *where)
            except _FAULTS as error:
                yield unreadable(name, error)

    def _from_zip(
        self, name: str, choice: Choice, member: zips.ZipMember, archive: IO[bytes], depth: int
    ) -> Iterable[InputFile]:
        if member.size > limits.allowance(member.packed_size):
            return [unreadable(name, ExpansionError())]
        if member.size > _SMALL_MEMBER or member.packed_size > _SMALL_MEMBER:
            return self.contents(name, streamed(zips.open_member(archive, member), self._budget), choice, depth)
        self._budget.spend(max(member.size, member.packed_size))
        data = zips.read_member(archive, member)
        if choice is Choice.READ and data and _is_plain(data):
            return [_plain(name, data)]
        return self.contents(name, io.BytesIO(data), choice, depth)

    def _from_tar(
        self, name: str, choice: Choice, member: tarfile.TarInfo, content: IO[bytes] | None, depth: int
    ) -> Iterable[InputFile]:
        if content is None:
            return [InputFile(name, problem=skipped("it is a link or a device in a tar"))]
        # The tar's bytes already count against the expansion limit, but the holes of a sparse member do not yet.
        return self.contents(name, streamed(content.read, self._budget if member.issparse() else None), choice, depth)


def _head(stream: IO[bytes]) -> bytes:
    if isinstance(stream, io.BufferedReader):
        return stream.peek(_HEAD)[:_HEAD]
    head = stream.read(_HEAD)
    stream.seek(0)
    return head


def _is_tar(head: bytes) -> bool:
    return head.startswith((b"ustar\0", b"ustar  \0"), _TAR_MAGIC_AT)


def _is_plain(head: bytes) -> bool:
    return not head.startswith(_PACKED) and not _is_tar(head)


def _plain(name: str, data: bytes) -> InputFile:
    plain = plain_name(name)
    # An empty JSON Lines file is a valid list of no records. Any other empty file is most likely a failed download.
    if not data and not plain.endswith(JSON_LINES_SUFFIXES):
        return unopened(name, EMPTY_FILE)
    if plain.endswith(ARCHIVE_SUFFIXES) and not starts_like_json(data[:_HEAD]):
        return unopened(name, "not a zip or tar archive, despite its name")
    return InputFile(name, data)


def _read_plain(name: str, stream: IO[bytes]) -> Iterator[InputFile]:
    with nullcontext(stream) if stream.seekable() else spooled(stream, limits.MAX_FILE_SIZE) as file:
        size = file.seek(0, io.SEEK_END)
        check_size(size, limits.MAX_FILE_SIZE)
        if parts := parts_of(name, file, size):
            yield from parts
        else:
            file.seek(0)
            yield _plain(name, file.read(size))
