"""Reads the members of a zip archive, one at a time.

`zipfile.ZipFile` holds its whole directory in memory, over 500 MB for the million members of OSV's export.
Here the directory is read in batches. The layout is that of PKWARE's APPNOTE.TXT, section 4.3.
"""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from msgspec import Struct

_END = struct.Struct("<4s6xHLL2x")
_END_64 = struct.Struct("<4s36xQQ4s16x")
_ENTRY = struct.Struct("<4s4xHH4xLLLHHH8xL")
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MAX_COMMENT = 0xFFFF
_FULL_COUNT = 0xFFFF
_SEE_ZIP64 = 0xFFFFFFFF
_ENCRYPTED = 0x1
_BATCH = 1_000
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class ZipMember(Struct, frozen=True, gc=False):
    name: str
    flags: int
    method: int
    crc: int
    packed_size: int
    size: int
    offset: int


def members(archive: IO[bytes]) -> Iterator[ZipMember]:
    """Yields each member that is not a folder, in the directory's order."""
    position, end, stated_count = _find_directory(archive)
    count = 0
    while position < end:
        archive.seek(position)
        batch: list[ZipMember] = []
        while position < end and len(batch) < _BATCH:
            batch.append(_read_entry(archive))
            position = archive.tell()
        count += len(batch)
        yield from (member for member in batch if not member.name.endswith(("/", "\\")))
    # The stated count has 16 bits. For an archive with more members, it is either 0xFFFF or has wrapped around.
    if position != end or stated_count not in (count & _FULL_COUNT, _FULL_COUNT):
        raise zipfile.BadZipFile("the zip directory is damaged")


def read_member(archive: IO[bytes], member: ZipMember) -> bytes:
    """Returns the bytes of a small member. Deflate takes a fast path, because this runs for every record."""
    if member.method != zipfile.ZIP_DEFLATED:
        read = open_member(archive, member)
        return b"".join(iter(lambda: read(member.size + 1), b""))
    _seek_data(archive, member)
    data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(archive.read(member.packed_size), member.size + 1)
    if len(data) != member.size or zlib.crc32(data) != member.crc:
        raise zipfile.BadZipFile("bad CRC-32")
    return data


def open_member(archive: IO[bytes], member: ZipMember) -> Callable[[int], bytes]:
    """Returns a function that reads the member's bytes, and checks the CRC when it reaches the end."""
    _seek_data(archive, member)
    info = zipfile.ZipInfo(member.name)
    info.compress_type, info.CRC = member.method, member.crc
    info.compress_size, info.file_size = member.packed_size, member.size
    stream = zipfile.ZipExtFile(archive, "r", info)
    if member.method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return stream.read
    # `zipfile` puts no bound on what one step of the other methods expands to, so the steps are kept small.
    stream.MIN_READ_SIZE = 1
    return partial(_read_in_steps, stream)


def _read_in_steps(stream: zipfile.ZipExtFile, size: int) -> bytes:
    data = bytearray()
    while len(data) < size and (step := stream.read1(min(size - len(data), 64))):
        data += step
    return bytes(data)


def _find_directory(archive: IO[bytes]) -> tuple[int, int, int]:
    """Returns the offsets at which the zip directory starts and ends, and its stated number of entries."""
    tail_start = archive.seek(max(0, archive.seek(0, io.SEEK_END) - _MAX_COMMENT - _END.size - _END_64.size))
    tail = archive.read()
    end = tail.rfind(b"PK\x05\x06")
    if end < 0:
        raise zipfile.BadZipFile("the zip directory is missing, as after a download that was cut short")
    _, count, size, offset = _END.unpack_from(tail, end)
    if end >= _END_64.size:
        signature, size_64, offset_64, locator = _END_64.unpack_from(tail, end - _END_64.size)
        if (signature, locator) == (b"PK\x06\x06", b"PK\x06\x07"):
            size, offset, end = size_64, offset_64, end - _END_64.size
    start = tail_start + end - size
    # A truncated archive may end with the directory of another zip that is stored inside it.
    if start != offset:
        raise zipfile.BadZipFile("the zip directory is not where it should be")
    return start, start + size, count


def _read_entry(archive: IO[bytes]) -> ZipMember:
    signature, flags, method, crc, packed_size, size, name_length, extra_length, comment_length, offset = _ENTRY.unpack(
        archive.read(_ENTRY.size)
    )
    if signature != b"PK\x01\x02":
        raise zipfile.BadZipFile("the zip directory is damaged")
    rest = archive.read(name_length + extra_length + comment_length)
    if _SEE_ZIP64 in (size, packed_size, offset):
        size, packed_size, offset = _with_zip64_values((size, packed_size, offset), rest[name_length:][:extra_length])
    name = rest[:name_length].decode(errors="backslashreplace")
    return ZipMember(name, flags, method, crc, packed_size, size, offset)


def _with_zip64_values(numbers: tuple[int, ...], extra: bytes) -> list[int]:
    at = 0
    while (header := struct.unpack_from("<HH", extra, at))[0] != 1:
        at += 4 + header[1]
    wide = list(struct.unpack_from(f"<{numbers.count(_SEE_ZIP64)}Q", extra, at + 4))
    return [wide.pop(0) if number == _SEE_ZIP64 else number for number in numbers]


def _seek_data(archive: IO[bytes], member: ZipMember) -> None:
    if member.flags & _ENCRYPTED:
        raise ValueError("encrypted; unpack the archive with its password first")
    if member.method not in _METHODS:
        raise ValueError(f"zip compression method {member.method} is not supported; unpack the archive first")
    archive.seek(member.offset)
    signature, name_length, extra_length = _LOCAL_HEADER.unpack(archive.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile("the member's header is damaged")
    archive.seek(name_length + extra_length, io.SEEK_CUR)
