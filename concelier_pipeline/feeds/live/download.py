"""What a feed's module works with: it adds files, and says how far they bring the cursor."""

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
from concelier_pipeline.feeds.live.address import Address
from concelier_pipeline.feeds.live.client import Client, Terms
from concelier_pipeline.feeds.live.cursor import Cursor
from concelier_pipeline.feeds.live.download_folder import MEMORY
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.times import format_time


def _whole_zip(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise ValueError("not a whole zip archive")


ARCHIVE = Terms(_whole_zip, MAX_INNER_ARCHIVE_SIZE)


@dataclass(repr=False)
class Download:
    # What follows the colon in the feed's name.
    argument: str
    address: Address
    client: Client
    draft: Path
    cursor: Cursor
    progress: Callable[[str, int, int | None], None]
    # The last snapshot removed nothing, and so another is wanted.
    held: bool
    # The operator wants that snapshot now, changed or not.
    forced: bool
    nvd_api_key: str

    began: datetime = field(default_factory=lambda: datetime.now(UTC))
    # As in the manifest.
    files: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    snapshot: bool = False
    warnings: list[str] = field(default_factory=list)
    # Whether there is anything to store, even if the fetch should fail from here on.
    advanced: bool = False

    def __post_init__(self) -> None:
        self._numbers = count()
        self._added: dict[str, str] = {}
        self._conditions = dict(self.cursor.conditions)

    @property
    def memory(self) -> Path:
        """What is written here is there again at the next fetch, if this download has been stored."""
        return self.draft / MEMORY

    def save(self, url: httpx.URL, terms: Terms) -> Path:
        """A file to look at. It is not stored unless it is added."""
        path = self._new_path()
        self.client.save(url, path, terms)
        return path

    def add(self, path: Path, name: str) -> Path:
        self._added[path.name] = name
        return path

    def get(self, url: httpx.URL, terms: Terms) -> Path:
        return self.add(self.save(url, terms), self.address.name(url))

    def get_if_changed(self, url: httpx.URL, terms: Terms) -> Path | None:
        path = self._new_path()
        changed = self._save_if_changed(url, path, terms, known=not self.forced)
        return self.add(path, self.address.name(url)) if changed else None

    def listing(self, url: httpx.URL, terms: Terms) -> Path:
        """A file that is kept from fetch to fetch, and downloaded only if it has changed."""
        path = self.memory / _digest(url)
        self._save_if_changed(url, path, terms, known=path.exists())
        return path

    def advance(self, **cursor: Any) -> None:
        """The files added so far are a whole window, and bring the cursor to this."""
        self.cursor = replace(self.cursor, conditions=dict(self._conditions), **cursor)
        self.files |= self._added
        self.advanced = True

    def reaches(self, newest: str, published: str = "") -> bool:
        """Whether data with this newest record is as new as all that was read before, and so may remove records.

        The newest record may itself have been deleted, which the date of publication tells. A mirror gives the
        date of its copy, so that is believed only of the address that the record came from.
        """
        if newest >= self.cursor.newest:
            self.cursor = replace(self.cursor, newest=newest, newest_from=self.address.digest)
            return True
        return self.cursor.newest_from == self.address.digest and published >= self.cursor.newest

    def claim_snapshot(self, current: bool) -> None:
        self.snapshot = current
        if not current:
            self.warnings.append("its data is older than what has been read already, so it removes nothing")

    def days_since_baseline(self) -> float:
        if not self.cursor.baseline:
            return float("inf")
        return (self.began - datetime.fromisoformat(self.cursor.baseline)).total_seconds() / 86400

    def _new_path(self) -> Path:
        return self.draft / str(next(self._numbers))

    def _save_if_changed(self, url: httpx.URL, path: Path, terms: Terms, known: bool) -> bool:
        conditions = self.client.save(url, path, terms, self._conditions.get(_digest(url)) if known else None)
        if conditions is not None:
            self._conditions[_digest(url)] = conditions
        return conditions is not None


def published_at(path: Path) -> str:
    return format_time(datetime.fromtimestamp(path.stat().st_mtime, UTC))


def _digest(url: httpx.URL) -> str:
    return sha256_hex(str(url).encode())[:16]
