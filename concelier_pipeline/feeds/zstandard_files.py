"""Reads a Zstandard file. The library's own stream is not used, because it does not notice a truncated file."""

import io
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import zstandard

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# The library unpacks all the input that it is given at once. This much input unpacks to 32 MiB at most.
_INPUT_BYTES = 1024


class ZstandardFile(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._pieces = filter(None, _pieces(stream))
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, self._rest = memoryview(buffer), self._rest or memoryview(next(self._pieces, b""))
        count = min(len(view), len(self._rest))
        view[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor()
    data = stream.read(_INPUT_BYTES)
    while data:
        frame = decompressor.decompressobj()
        yield frame.decompress(data)
        while not frame.eof:
            if not (data := stream.read(_INPUT_BYTES)):
                raise EOFError
            yield frame.decompress(data)
        data = frame.unused_data or stream.read(_INPUT_BYTES)
