"""Finds the files in a tenant's inbox folder that are ready to be read."""

import fcntl
import os
import signal
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from concelier_pipeline.feeds.selection import UNWALKED_FOLDERS
from concelier_pipeline.model.files import atomic_write
from concelier_pipeline.settings import Settings

QUIET_SECONDS = 3
NOTE_SUFFIX = ".rejected.txt"

# Browsers, editors and transfer programs give a file one of these suffixes until they have finished writing it.
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", "~")
_STRAY_NOTE = b"Not read, because it belongs to no tenant. Move it into a tenant's folder here, such as default/.\n"


class Drop(NamedTuple):
    path: Path
    status: os.stat_result

    @property
    def version(self) -> str:
        """Returns a text that changes when the file is written to or replaced. No program can set a ctime back."""
        return f"{self.status.st_size}-{self.status.st_ctime_ns}"

    @property
    def note(self) -> Path:
        return self.path.with_name(self.path.name + NOTE_SUFFIX)

    @property
    def note_heading(self) -> str:
        return f"Rejected (file version {self.version}). Mend the file, or delete this note, to have it read again.\n"


def inbox_root(settings: Settings) -> Path:
    return settings.home / "inbox"


def inbox_names(settings: Settings) -> list[str]:
    """Returns the names of the inbox folders. They need not be valid tenant names."""
    return sorted(path.name for path in inbox_root(settings).glob("[!.]*") if path.is_dir())


def mark_stray_files(settings: Settings) -> list[Path]:
    """Returns the files that lie in `inbox/` itself, and leaves a note beside each. It removes notes of moved files."""
    files = sorted(path for path in inbox_root(settings).glob("*") if not path.is_dir())
    strays = [path for path in files if not _is_ignored(path.name)]
    notes = {path.with_name(path.name + NOTE_SUFFIX) for path in strays}
    for note in notes.symmetric_difference(path for path in files if path.name.endswith(NOTE_SUFFIX)):
        # The folder may be read-only, or the note's name too long. The caller still reports the file.
        with suppress(OSError):
            if note in notes:
                with atomic_write(note) as file:
                    file.write(_STRAY_NOTE)
            elif note.stat().st_size == len(_STRAY_NOTE) and note.read_bytes() == _STRAY_NOTE:
                note.unlink()
    return strays


def retire_inbox(settings: Settings, tenant: str) -> Path | None:
    """Moves a tenant's inbox to a name that the sensor passes over. Returns where its files now are, if it had any."""
    folder = inbox_root(settings) / tenant
    if not folder.exists():
        return None
    if not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()
        return None
    return folder.rename(folder.with_name(f".deleted-{tenant}-{time.time_ns()}"))


def ready_drops(settings: Settings, tenant: str) -> list[Drop]:
    """Returns the files that are completely written, except rejected files that have not changed since."""
    quiet_since = time.time() - QUIET_SECONDS
    drops = (drop for drop in _drops(inbox_root(settings) / tenant) if drop.status.st_ctime <= quiet_since)
    return sorted(drop for drop in drops if not _has_rejection_note(drop) and not is_being_written(drop.path))


def is_being_written(path: Path) -> bool:
    """Tells whether a process has the file open for writing, in which case Linux refuses a read lease on it.

    On other systems the answer is always False, and the inbox relies on QUIET_SECONDS alone.
    """
    if sys.platform != "linux":
        return False
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            # Opening the file for writing during the lease signals this process. The default, SIGIO, would end it.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name in UNWALKED_FOLDERS or name.lower().endswith((*_UNFINISHED, NOTE_SUFFIX))


def _drops(root: Path) -> Iterator[Drop]:
    for folder, folders, files in os.walk(root):
        names = [name for name in folders + files if not _is_ignored(name)]
        folders[:] = [name for name in folders if not _is_ignored(name)]
        for name in names:
            with suppress(FileNotFoundError):
                path = Path(folder, name)
                if not stat.S_ISDIR((status := path.lstat()).st_mode):
                    yield Drop(path, status)


def _has_rejection_note(drop: Drop) -> bool:
    heading = drop.note_heading.encode()
    with suppress(OSError):
        if drop.note.is_file():
            with drop.note.open("rb") as note:
                return note.read(len(heading)) == heading
    return False
