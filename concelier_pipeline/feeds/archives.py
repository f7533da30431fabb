"""One input to the plain files in it. Archives and compression are known by content, and may be nested."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from concelier_pipeline.feeds import limits, tars, zips
from concelier_pipeline.feeds.limits import Budget, ExpansionError, Metered, check_size, spooled
from concelier_pipeline.feeds.selection import Choice, choose, starts_like_json, unwalked_folder
from concelier_pipeline.formats.names import JSON_LINES_SUFFIXES, plain_name
from concelier_pipeline.model.reading import InputFile

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_PACKED = (*_ZIP, *_DECOMPRESSORS)
_TAR_MAGIC_AT = 257
_HEAD = 512
_SMALL_MEMBER = limits.MIB
_DAMAGE = (EOFError, OverflowError, struct.error, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_FAULTS = (OSError, ValueError, RecursionError, *_DAMAGE)


def unpack(name: str, stream: IO[bytes], size: int, choice: Choice) -> Iterator[InputFile]:
    """`stream` is seekable and holds `size` bytes."""
    try:
        yield from _Unpacker(size).contents(name, stream, choice, 0)
    except ExpansionError as error:
        yield InputFile(name, error=str(error))


def unreadable(name: str, error: Exception) -> InputFile:
    if isinstance(error, OSError) and error.strerror:
        return InputFile(name, error=f"cannot be read: {error.strerror}")
    if isinstance(error, ValueError):
        return InputFile(name, error=str(error))
    detail = "it ends too soon" if isinstance(error, struct.error | EOFError) else error
    return InputFile(name, error=f"broken or truncated archive: {detail}")


def _is_tar(head: bytes) -> bool:
    return head.startswith((b"ustar\0", b"ustar  \0"), _TAR_MAGIC_AT)


def _plain(name: str, data: bytes) -> InputFile:
    # No lines are no records. Any other empty file is most likely a failed download.
    if data or plain_name(name).endswith(JSON_LINES_SUFFIXES):
        return InputFile(name, data)
    return InputFile(name, error="the file is empty")


class _Unpacker:
    def __init__(self, size: int) -> None:
        self._budget = Budget(size)
        self._skipped_folders: set[str] = set()

    def contents(self, name: str, stream: IO[bytes], choice: Choice, depth: int) -> Iterator[InputFile]:
        try:
            yield from self._contents(name, stream, choice, depth)
        except _FAULTS as error:
            yield unreadable(name, error)

    def _contents(self, name: str, stream: IO[bytes], choice: Choice, depth: int) -> Iterator[InputFile]:
        if isinstance(stream, io.BufferedReader):
            head = stream.peek(_HEAD)[:_HEAD]
        else:
            head = stream.read(_HEAD)
            stream.seek(0)
        if not head.startswith(_PACKED) and not _is_tar(head):
            skip = choice is Choice.READ_IF_JSON and not starts_like_json(head)
            yield InputFile(name) if skip else _plain(name, _read_all(stream))
        elif depth >= limits.MAX_ARCHIVE_DEPTH:
            raise ValueError(f"archives are nested more than {limits.MAX_ARCHIVE_DEPTH} deep, which is the limit")
        elif _is_tar(head):
            yield from self._tar(name, stream, depth + 1)
        elif not head.startswith(_ZIP):
            decompressor = next(opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic))
            with decompressor(stream) as inner:
                yield from self._contents(name, self._metered(inner.read), choice, depth + 1)
        elif stream.seekable():
            yield from self._zip(name, stream, depth + 1)
        else:
            with spooled(stream, limits.MAX_INNER_ARCHIVE_SIZE) as copy:
                yield from self._zip(name, copy, depth + 1)

    def _zip(self, archive_name: str, archive: IO[bytes], depth: int) -> Iterator[InputFile]:
        for member in zips.members(archive):
            if member.name.endswith(("/", "\\")):
                continue
            name, choice = f"{archive_name}!{member.name}", self._choose(archive_name, member.name)
            if isinstance(choice, list):
                yield from choice
                continue
            try:
                if member.size > limits.allowance(member.packed_size):
                    raise ValueError(str(ExpansionError()))
                if member.size > _SMALL_MEMBER or member.packed_size > _SMALL_MEMBER:
                    yield from self._contents(name, self._metered(zips.open_member(archive, member)), choice, depth)
                    continue
                self._budget.spend(member.size + member.packed_size)
                data = zips.read_member(archive, member)
                if choice is Choice.READ and not data.startswith(_PACKED) and not _is_tar(data):
                    yield _plain(name, data)
                else:
                    yield from self._contents(name, io.BytesIO(data), choice, depth)
            except _FAULTS as error:
                yield unreadable(name, error)

    def _tar(self, archive_name: str, stream: IO[bytes], depth: int) -> Iterator[InputFile]:
        for member, content in tars.members(stream):
            name, choice = f"{archive_name}!{member.name}", self._choose(archive_name, member.name)
            if isinstance(choice, list):
                yield from choice
            elif content is None:
                yield InputFile(name)
            else:
                yield from self.contents(name, self._metered(content.read), choice, depth)

    def _choose(self, archive_name: str, member: str) -> Choice | list[InputFile]:
        """How to read a member, or what to count as skipped in its place."""
        self._budget.spend(limits.MEMBER_COST)
        if folder := unwalked_folder(member):
            name = f"{archive_name}!{folder}"
            counted = name in self._skipped_folders
            self._skipped_folders.add(name)
            return [] if counted else [InputFile(name)]
        choice = choose(member)
        return [InputFile(f"{archive_name}!{member}")] if choice is Choice.SKIP else choice

    def _metered(self, read: Callable[[int], bytes]) -> IO[bytes]:
        return io.BufferedReader(Metered(read, self._budget))


def _read_all(stream: IO[bytes]) -> bytes:
    if not stream.seekable():
        with spooled(stream, limits.MAX_FILE_SIZE) as copy:
            return copy.read()
    size = stream.seek(0, io.SEEK_END)
    check_size(size, limits.MAX_FILE_SIZE)
    stream.seek(0)
    return stream.read(size)
