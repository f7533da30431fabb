"""Reads the members of a tar archive from a stream, one at a time."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any, Self

from concelier_pipeline.feeds.limits import MIB

_EXTENDED_HEADERS = (
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)


class _CheckedHeader(tarfile.TarInfo):
    """Raises for a truncated or damaged header, which `tarfile` would otherwise take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from error

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # `tarfile` reads an extended header into memory whole, so its size needs a limit.
        if self.type in _EXTENDED_HEADERS and self.size > MIB:
            raise tarfile.ReadError("a header is larger than 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


def members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yields each member that is not a folder, with its content if it is a plain file."""
    with tarfile.open(
        fileobj=stream, mode="r|", tarinfo=_CheckedHeader, encoding="utf-8", errors="backslashreplace"
    ) as archive:
        while member := archive.next():
            # `tarfile` would otherwise keep every header in memory.
            archive.members.clear()  # type: ignore[attr-defined]
            if not member.isdir():
                yield member, archive.extractfile(member) if member.isreg() else None
    # A compressed stream's checksum is at its very end, so the rest is read to have the checksum verified.
    while stream.read(MIB):
        pass
