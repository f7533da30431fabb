"""Defines the download that a feed's module fills: the module adds files, and says how far they move the cursor."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import httpx
from msgspec.structs import replace

from concelier_pipeline.feeds.limits import MAX_INNER_ARCHIVE_SIZE
from concelier_pipeline.feeds.live.address import FeedAddress
from concelier_pipeline.feeds.live.client import Client, RequestOptions
from concelier_pipeline.feeds.live.cursor import Cursor
from concelier_pipeline.feeds.live.download_folder import MEMORY
from concelier_pipeline.feeds.live.errors import MissingError
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.coverage import MirrorCoverage
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.times import format_time


def _whole_zip(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise ValueError("not a whole zip archive")


ARCHIVE = RequestOptions(_whole_zip, MAX_INNER_ARCHIVE_SIZE)


@dataclass(repr=False)
class Download:
    # The text after the colon in the feed's name, such as `PyPI` in `osv:PyPI`.
    argument: str
    address: FeedAddress
    client: Client
    draft: Path
    cursor: Cursor
    progress: Callable[[str, int, int | None], None]
    # True if the last snapshot's removals were held back, so that another snapshot is wanted.
    held: bool
    allow_removals: bool
    nvd_api_key: str
    # True if nothing from this feed has been stored yet.
    is_new: bool

    began: datetime = field(default_factory=lambda: datetime.now(UTC))
    # The next five fields mean the same as in `DownloadManifest`.
    files: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    snapshot: bool = False
    left_out: dict[str, list[str]] = field(default_factory=dict)
    mirror: MirrorCoverage | None = None
    # The files that could not be fetched. They do not fail the feed, and the next fetch asks for them again.
    unfetched: list[InputProblem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # An error message for each listing that was there last time and is now missing. If there is any, the download is
    # not a snapshot, and the fetch has failed.
    lost: list[str] = field(default_factory=list)
    # True if a listing shows records that the tenant lacks. If the fetch fails, those records count as unread input.
    has_news: bool = False
    # True once there is something to store, even if the rest of the fetch fails.
    advanced: bool = False

    def __post_init__(self) -> None:
        self.from_start = self.cursor == self.cursor.rewound(self.cursor.address)
        self._numbers = count()
        self._added: dict[str, str] = {}
        self._conditions = dict(self.cursor.conditions)
        self._earlier: dict[Path, Path] = {}

    @property
    def forced(self) -> bool:
        """Tells whether the operator has allowed the held removals, so the feed is read whole even if unchanged."""
        return self.held and self.allow_removals

    @property
    def memory(self) -> Path:
        """Returns the folder whose files are there again at the next fetch, provided this download has been stored."""
        return self.draft / MEMORY

    def save(self, url: httpx.URL, terms: RequestOptions) -> Path:
        """Downloads a file and returns its path. The file is not stored unless it is also passed to `add`."""
        path = self._new_path()
        self.client.save(url, path, terms)
        return path

    def add(self, path: Path, name: str) -> Path:
        self._added[path.name] = name
        return path

    def get(self, url: httpx.URL, terms: RequestOptions) -> Path:
        return self.add(self.save(url, terms), self.address.name(url))

    def get_if_changed(self, url: httpx.URL, terms: RequestOptions, anyway: bool = False) -> Path | None:
        path = self._new_path()
        changed = self._save_if_changed(url, path, terms, known=not (anyway or self.forced))
        return self.add(path, self.address.name(url)) if changed else None

    def listing(self, url: httpx.URL, terms: RequestOptions) -> Path:
        """Returns the path of a listing, which is kept from fetch to fetch and downloaded only if it has changed.

        If the listing has gone missing from the server, its last copy is used until the operator allows removals.
        """
        kept, path = self.memory / _digest(url), self._new_path()
        try:
            if self._save_if_changed(url, path, terms, known=kept.exists()):
                if kept.exists():
                    self._earlier[kept] = kept.replace(self._new_path())
                path.replace(kept)
        except MissingError as error:
            if self.allow_removals or not kept.exists():
                kept.unlink(missing_ok=True)
                raise
            self.lost.append(str(error))
        return kept

    def earlier_copy(self, listing: Path) -> Path:
        """Returns the copy that the listing replaced in this fetch, or the listing itself if it replaced none."""
        return self._earlier.get(listing, listing)

    def advance(self, **cursor: Any) -> None:
        """Marks the files added so far as ready to be stored, and sets the given fields of the cursor."""
        self.cursor = replace(self.cursor, conditions=dict(self._conditions), **cursor)
        self.files |= self._added
        self.advanced = True

    def reaches(self, newest: str, published: str = "") -> bool:
        """Tells whether data whose newest record has the date `newest` is as new as all the data read before.

        Only such data may remove records. If the data is that new, the cursor notes its date.

        The data may also look older because its newest record has been deleted. The date `published` reveals that case.
        A mirror gives the date of its own copy, so `published` is trusted only if this is the address that the newest
        record came from.
        """
        if newest >= self.cursor.newest:
            self.cursor = replace(self.cursor, newest=newest, newest_from=self.address.digest)
            return True
        return self.cursor.newest_from == self.address.digest and published >= self.cursor.newest

    def claim_snapshot(self, current: bool) -> None:
        self.snapshot = current and not self.lost
        if not current:
            self.warnings.append("its data is older than what has been read already, so it removes nothing")

    def days_since_baseline(self) -> float:
        if not self.cursor.baseline:
            return float("inf")
        return (self.began - datetime.fromisoformat(self.cursor.baseline)).total_seconds() / 86400

    def _new_path(self) -> Path:
        return self.draft / str(next(self._numbers))

    def _save_if_changed(self, url: httpx.URL, path: Path, terms: RequestOptions, known: bool) -> bool:
        conditions = self.client.save(url, path, terms, self._conditions.get(_digest(url)) if known else None)
        if conditions is not None:
            self._conditions[_digest(url)] = conditions
        return conditions is not None


def published_at(path: Path) -> str:
    return format_time(datetime.fromtimestamp(path.stat().st_mtime, UTC))


def _digest(url: httpx.URL) -> str:
    return sha256_hex(str(url).encode())[:16]
