"""Creates folders, and locks and writes files safely."""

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
    """Returns a path as it is stored and shown, which is valid text whatever bytes the path has."""
    return os.fsencode(path).decode(errors="backslashreplace")


def output_file(path: Path) -> Path:
    """Returns the real path of an output file that the user chose. A link is followed, and a device is refused."""
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise UsageError(f"cannot write {path}: name an ordinary file in a folder that exists")
    return target


def make_home(home: Path) -> Path:
    """Creates the home folder, for its owner alone, since advisories may be under embargo.

    A home that already exists keeps its permissions.
    """
    home.mkdir(0o700, parents=True, exist_ok=True)
    return home


def make_folder(home: Path, folder: Path) -> None:
    """Creates a folder inside the home, after creating the home itself with its private permissions."""
    make_home(home)
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def edit_lock(path: Path) -> Iterator[None]:
    """Makes other editors of a user's file wait, so that each editor reads what the previous editor wrote.

    It locks the folder, because `atomic_write` replaces the file, and a lock file would litter the user's repository.
    """
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


@contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Writes a file atomically: either the complete file appears on disk, or any earlier file stays as it was.

    `mode` applies to a new file. A file that is replaced keeps its permissions.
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
    """Opens a temporary file, and returns its descriptor and whether it is nameless.

    If the system allows it, the file has no name until it is complete, so that a killed process leaves no file behind.
    """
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
            # The group could not be kept, so the old group's permissions must not pass to our own group.
            mode = 0o707
        # A USB stick's file system may have no permissions at all.
        with suppress(PermissionError):
            os.fchmod(descriptor, old.st_mode & mode)
