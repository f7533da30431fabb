"""Limits how large one input may be, and how far it may expand when unpacked."""

import io
import tempfile
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MIB = 1 << 20
MAX_FILE_SIZE = 1024 * MIB
MAX_INNER_ARCHIVE_SIZE = 16 * 1024 * MIB
MAX_ARCHIVE_DEPTH = 6
MAX_MEMBER_NAME = 1_000
# Real feeds compress up to about 100 times; a deflate bomb reaches 1,000.
MAX_EXPANSION_RATIO = 300
FREE_EXPANSION = 128 * MIB
# The bytes charged for each member of an archive, so that millions of empty members cannot get around the ratio.
MEMBER_COST = 512

_KEPT_IN_MEMORY = 32 * MIB


class ExpansionError(Exception):
    """Stops the reading of the whole input, even if the limit was reached in a nested archive."""

    def __init__(self) -> None:
        super().__init__(f"expands to more than {MAX_EXPANSION_RATIO} times its size, which is the limit")


def allowance(packed_size: int) -> int:
    return FREE_EXPANSION + MAX_EXPANSION_RATIO * packed_size


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"larger than the limit of {limit // MIB:,} MiB")


class Budget:
    """Counts the bytes that one input, with all the archives inside it, may still expand to."""

    def __init__(self, packed_size: int) -> None:
        self._left = allowance(packed_size)

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ExpansionError


def streamed(read: Callable[[int], bytes], budget: Budget | None) -> IO[bytes]:
    """Returns a stream that can be peeked at but not rewound. Its bytes are charged to `budget`, if there is one."""
    return io.BufferedReader(_Metered(read, budget))


class _Metered(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes], budget: Budget | None) -> None:
        self._read = read
        self._budget = budget

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._read(len(view))
        if self._budget:
            self._budget.spend(len(data))
        view[: len(data)] = data
        return len(data)


def spooled(stream: IO[bytes], limit: int) -> IO[bytes]:
    """Returns a seekable copy of the stream.

    A large copy goes to a temporary file, so that refusing a decompression bomb takes little memory.
    """
    copy = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
    try:
        while chunk := stream.read(MIB):
            copy.write(chunk)
            check_size(copy.tell(), limit)
    except BaseException:
        copy.close()
        raise
    copy.seek(0)
    return copy
