import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from concelier_pipeline.model.errors import UsageError


def path_text(path: str | Path) -> str:
    """As it is stored and shown: valid text, whatever bytes the path has."""
    return os.fsencode(path).decode(errors="backslashreplace")


def output_file(path: Path) -> Path:
    """Where a user's choice of output really is. A link is followed, and a device is never replaced."""
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise UsageError(f"cannot write {path}: name an ordinary file in a folder that exists")
    return target


@contextmanager
def written_whole(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """The file appears complete and on disk, or whatever had its name stays as it was."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as drafts:
        draft = Path(drafts, "draft")
        draft.touch(mode)
        with draft.open("wb") as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
