"""Feeds that list each record's file with its date. The listing is compared with what has been read.

A cursor of one date would miss a record that is published late under an earlier date, and every deletion.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError, FileError
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import decode_text, sha256_hex
from concelier_pipeline.model.times import format_time, parse_time

_AT_ONCE = 4
_BATCH = 100
_READ = "read.json"
_ANY_OBJECT = msgspec.json.Decoder(dict[str, Raw])


class _Memory(Struct):
    # By name, the date under which each file was listed when it was read.
    read: dict[str, str] = {}
    listing_digest: str = ""
    # Something has left the listing, and no snapshot has removed it yet.
    owes_snapshot: bool = True


class Listed:
    def __init__(self, download: Download, dates: dict[str, str], published: str) -> None:
        self._download = download
        self._dates = dates
        self._file = download.memory / _READ
        self._first = not self._file.exists()
        memory = _Memory() if self._first else msgspec.json.decode(self._file.read_bytes(), type=_Memory)
        self._digest = sha256_hex(msgspec.json.encode(dates))
        self._news = self._digest != memory.listing_digest
        self._owes_snapshot = memory.owes_snapshot or any(name not in dates for name in memory.read)
        self._current = download.reaches(newest_of(dates.values(), download), published)
        self.unread = {name for name, date in dates.items() if memory.read.get(name) != date}

    def wants_snapshot(self, cheap_up_to: int, days_apart: float) -> bool:
        """Removing a record takes a whole read, which a large feed does not get each time."""
        download = self._download
        if self._first or download.forced:
            return True
        due = (self._news and len(self._dates) <= cheap_up_to) or download.days_since_baseline() >= days_apart
        return due and self._current and (self._owes_snapshot or download.held)

    def fetch(self, names: Iterable[str], save: Callable[[str], Path], whole: bool) -> None:
        """`whole` says that these files, with those added before, are all of the feed.

        What could be had is kept in any case, and the rest is asked for at the next fetch.
        """
        download = self._download
        lacking = set(names)
        try:
            faults = self._save_all(sorted(lacking), save, lacking.remove)
        finally:
            if whole and not lacking:
                download.claim_snapshot(self._current)
            unread = lacking & self.unread
            read = {name: date for name, date in self._dates.items() if name not in unread}
            memory = _Memory(read, self._digest, self._owes_snapshot and not download.snapshot)
            self._file.write_bytes(msgspec.json.encode(memory))
            download.advance(baseline=format_time(download.began) if whole else download.cursor.baseline)
        if faults:
            raise FeedError(f"{len(faults):,} of {len(self._dates):,} listed files could not be had. {faults[0]}")

    def _save_all(self, names: list[str], save: Callable[[str], Path], saved: Callable[[str], None]) -> list[str]:
        download, faults = self._download, []
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            for batch in batched(enumerate(names, 1), _BATCH):
                for done, name, saving in [(done, name, pool.submit(save, name)) for done, name in batch]:
                    try:
                        download.add(_whole_json(saving.result()), name)
                        saved(name)
                    except FileError as error:
                        faults.append(f"{download.address.quoted(name)}: {error.cause}")
                    download.progress("files", done, len(names))
        finally:
            pool.shutdown(cancel_futures=True)
        return faults


def forget_listing(download: Download) -> None:
    (download.memory / _READ).unlink(missing_ok=True)


def newest_of(dates: Iterable[str], download: Download) -> str:
    """A date that is unreadable or in the future says nothing of how new a feed is."""
    newest, now = "", format_time(download.began)
    for date in dates:
        with suppress(ValueError):
            if newest < (moment := parse_time(date)) <= now:
                newest = moment
    return newest


def _whole_json(path: Path) -> Path:
    try:
        _ANY_OBJECT.decode(decode_text(path.read_bytes()))
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise FileError("not a whole JSON object") from None
    return path
