"""A feed's folder under the home, where a whole download waits to be stored.

A download is written as `draft`, offered as `ready` and read as `taken`. Each step is a rename, so a killed run leaves
a download whole or not there. Each starts from the stored cursor, so a later one stands in for any before it.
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
from concelier_pipeline.feeds.live.cursor import Cursor
from concelier_pipeline.model.coverage import MirrorCoverage
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.reading import InputFile

MEMORY = "memory"
_MANIFEST = "manifest.json"


class DownloadManifest(Struct, frozen=True):
    fetched_at: str
    # How many of the feed's downloads had been stored when this one began.
    follows: int
    # Where the feed stands once this is stored.
    cursor: Cursor
    # By its name in the folder, each file's name for people.
    files: dict[str, str]
    size: int
    # A folder that is read where it is.
    folder: str | None
    snapshot: bool
    # False if the fetch failed further on.
    succeeded: bool
    allow_removals: bool
    # It has no default, so that a download of an earlier release, which lacks it, is fetched again.
    unfetched: list[InputProblem]
    # By an archive's name in the folder, the members that are not to be read.
    left_out: dict[str, list[str]] = {}
    # It began with no cursor.
    from_start: bool = False
    # Given if the address is known to have only some of the feed.
    mirror: MirrorCoverage | None = None


class FeedFolder:
    def __init__(self, home: Path, tenant: str, feed: str) -> None:
        self.feed = feed
        self._path = _tenant_folder(home, tenant) / quote(feed, safe="")
        self.draft, self._ready, self._taken = (self._path / step for step in ("draft", "ready", "taken"))

    def fetching(self, wait_seconds: float) -> FileLock:
        """A lock, so that only one fetch writes the draft."""
        self._path.mkdir(parents=True, exist_ok=True)
        return FileLock(self._path / "fetch.lock", timeout=wait_seconds)

    def begin(self, cursor: Cursor) -> None:
        with self._moving():
            self._discard(self.draft)
            if cursor.memory and (self._path / cursor.memory).exists():
                shutil.copytree(self._path / cursor.memory, self.draft / MEMORY)
            (self.draft / MEMORY).mkdir(parents=True, exist_ok=True)

    def offer(self, manifest: DownloadManifest) -> None:
        (self.draft / _MANIFEST).write_bytes(msgspec.json.encode(manifest))
        with self._moving():
            self._discard(self._ready)
            self.draft.rename(self._ready)

    def abandon(self) -> None:
        shutil.rmtree(self.draft, ignore_errors=True)

    def take(self) -> DownloadManifest | None:
        """For the holder of the tenant's lease, as are the methods below."""
        with self._moving():
            if self._ready.exists():
                self._discard(self._taken)
                self._ready.rename(self._taken)
        try:
            manifest = msgspec.json.decode((self._taken / _MANIFEST).read_bytes(), type=DownloadManifest)
            # A power cut can leave files short. The next fetch then brings them again.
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
                # A downloaded file must hold advisories, as one that a user names must. An archive of changes may not.
                shown = f"{self.feed}/{name}{member}"
                yield replace(file, name=shown, root="" if member else shown)

    def release(self, memory: str) -> None:
        """Deletes what was taken, but for the listings that the stored cursor names."""
        with self._moving():
            for older in self._path.glob(f"{MEMORY}-*"):
                if older.name != memory:
                    self._discard(older)
            if memory and (self._taken / MEMORY).exists():
                (self._taken / MEMORY).rename(self._path / memory)
            self._discard(self._taken)

    def _moving(self) -> FileLock:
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
