"""Manages a feed's folder under the home, where a complete download waits to be stored.

A download is written as `draft`, offered as `ready` and read as `taken`. Each step is a rename, so a killed run leaves
a download either complete or absent. Each download starts from the stored cursor, so a later download can replace any
earlier download that is still waiting.
"""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from filelock import FileLock
from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.feeds.files import iter_files, with_mirror_summaries
from concelier_pipeline.feeds.git.mirror import Tip
from concelier_pipeline.feeds.live.cursor import Cursor
from concelier_pipeline.model.coverage import MirrorCoverage
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.reading import InputFile

MEMORY = "memory"
_MANIFEST = "manifest.json"


class DownloadManifest(Struct, frozen=True):
    fetched_at: str
    # The number of the feed's downloads that had been stored when this download began.
    follows: int
    # The feed's cursor once this download is stored.
    cursor: Cursor
    # Maps each file's name in the folder to the name that is shown in messages.
    files: dict[str, str]
    size: int
    # The path of a local folder that is read in place, and not copied.
    folder: str | None
    snapshot: bool
    # False if the fetch failed after it had downloaded these files.
    succeeded: bool
    allow_removals: bool
    # This field has no default, so that a download by an earlier release, which lacks the field, is fetched again.
    unfetched: list[InputProblem]
    # Maps an archive's name in the folder to the members that must not be read.
    left_out: dict[str, list[str]] = {}
    # True if the fetch began with an empty cursor.
    from_start: bool = False
    # What the address covers. It is set only if the address is known to have just a part of the feed.
    mirror: MirrorCoverage | None = None
    # For a git repository, the commit to read up to. The download itself then has no files.
    tip: Tip | None = None


class FeedFolder:
    def __init__(self, home: Path, tenant: str, feed: str) -> None:
        self.feed = feed
        self._path = _tenant_folder(home, tenant) / quote(feed, safe="")
        self.draft, self._ready, self._taken = (self._path / step for step in ("draft", "ready", "taken"))
        # A git repository's copy is kept here from fetch to fetch.
        self.mirror = self._path / "mirror.git"

    def fetching(self, wait_seconds: float) -> FileLock:
        """Returns the lock that lets only one fetch at a time write the draft."""
        self._path.mkdir(parents=True, exist_ok=True)
        return FileLock(self._path / "fetch.lock", timeout=wait_seconds)

    def begin(self, cursor: Cursor) -> None:
        with self._move_lock():
            self._discard(self.draft)
            if cursor.memory and (self._path / cursor.memory).exists():
                shutil.copytree(self._path / cursor.memory, self.draft / MEMORY)
            (self.draft / MEMORY).mkdir(parents=True, exist_ok=True)

    def offer(self, manifest: DownloadManifest) -> None:
        (self.draft / _MANIFEST).write_bytes(msgspec.json.encode(manifest))
        with self._move_lock():
            self._discard(self._ready)
            self.draft.rename(self._ready)

    def abandon(self) -> None:
        shutil.rmtree(self.draft, ignore_errors=True)

    def take(self) -> DownloadManifest | None:
        """Takes the ready download, and returns its manifest, or None if there is no complete download.

        Only the holder of the tenant's lease may call this method and the methods below.
        """
        with self._move_lock():
            if self._ready.exists():
                self._discard(self._taken)
                self._ready.rename(self._taken)
        try:
            manifest = msgspec.json.decode((self._taken / _MANIFEST).read_bytes(), type=DownloadManifest)
            # A power cut can leave files truncated. The next fetch then downloads them again.
            return manifest if size_of(self._taken, manifest.files) == manifest.size else None
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def files(self, manifest: DownloadManifest) -> Iterator[InputFile]:
        if manifest.folder:
            yield from iter_files(with_mirror_summaries([Path(manifest.folder)]))
        for stored, name in manifest.files.items():
            left_out = set(manifest.left_out.get(stored, ()))
            for file in iter_files([self._taken / stored]):
                member = file.name.partition(str(Path(self._path.name, self._taken.name, stored)))[2]
                if member in left_out:
                    continue
                # A downloaded file must hold advisories, like a file that a user names. An archive of changes need not.
                shown = f"{self.feed}/{name}{member}"
                yield replace(file, name=shown, root="" if member else shown)

    def release(self, memory: str) -> None:
        """Deletes the taken download, and keeps only the folder of listings that the stored cursor names."""
        with self._move_lock():
            for older in self._path.glob(f"{MEMORY}-*"):
                if older.name != memory:
                    self._discard(older)
            if memory and (self._taken / MEMORY).exists():
                (self._taken / MEMORY).rename(self._path / memory)
            self._discard(self._taken)

    def _move_lock(self) -> FileLock:
        return FileLock(self._path / "move.lock")

    def _discard(self, folder: Path) -> None:
        trash = self._path / "trash"
        shutil.rmtree(trash, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(trash))


def feed_folders(home: Path, tenant: str) -> list[FeedFolder]:
    paths = sorted(path for path in _tenant_folder(home, tenant).glob("*") if path.is_dir())
    return [FeedFolder(home, tenant, unquote(path.name)) for path in paths]


def size_of(folder: Path, names: Iterable[str]) -> int:
    return sum((folder / name).stat().st_size for name in names)


def _tenant_folder(home: Path, tenant: str) -> Path:
    return home / "feeds" / tenant
