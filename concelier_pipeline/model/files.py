import fcntl
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


def make_home(home: Path) -> Path:
    """A new home is for its owner alone, since advisories may be under embargo. One that exists is left as it is."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    return home


def make_folder(home: Path, folder: Path) -> None:
    """For a folder in the home."""
    make_home(home)
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def edit_lock(path: Path) -> Iterator[None]:
    """Makes other editors of a user's file wait, so that each reads what the one before it wrote.

    It locks the folder, because `written_whole` replaces the file, and a lock file would litter the user's repository.
    """
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


@contextmanager
def written_whole(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """The file appears complete and on disk, or whatever had its name stays as it was.

    `mode` is for a new file. One that is replaced keeps its permissions.
    """
    draft = f".draft-{secrets.token_hex(8)}"
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        descriptor, nameless = _open_draft(folder, draft, 0o600 if path.exists() else mode)
        with os.fdopen(descriptor, "wb") as out:
            yield out
            out.flush()
            _copy_permissions(path, descriptor)
            os.fsync(descriptor)
            if nameless:
                os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=folder)
        path.with_name(draft).replace(path)
        os.fsync(folder)
    finally:
        path.with_name(draft).unlink(missing_ok=True)
        os.close(folder)


def _open_draft(folder: int, name: str, mode: int) -> tuple[int, bool]:
    """Where the system can, the draft has no name until it is whole, so that a killed process leaves none behind."""
    if sys.platform == "linux" and Path("/proc/self/fd").exists():
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder), True
    return os.open(name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode, dir_fd=folder), False


def _copy_permissions(path: Path, descriptor: int) -> None:
    with suppress(FileNotFoundError):
        old, mode = path.stat(), 0o777
        try:
            os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        except OSError:
            # What the old group could do must not pass to ours.
            mode = 0o707
        # A USB stick's file system may have no permissions at all.
        with suppress(PermissionError):
            os.fchmod(descriptor, old.st_mode & mode)
