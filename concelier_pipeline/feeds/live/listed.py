"""Feeds that list each record's file with its date. The listing is compared with what has been read.

A cursor of one date would miss a record that is published late under an earlier date, and every deletion.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import ComeBackLaterError, FeedError, FileError
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import decode_text, sha256_hex
from concelier_pipeline.model.times import format_time, parse_time

_AT_ONCE = 4
_BATCH = 100
MOST_FAULTS_IN_A_ROW = 5
# A file that may rightly be older than its listing says is read this many times, and once more after the wait.
QUICK_READS, LAST_READ_AFTER = 3, timedelta(days=2)
_READ = "read.json"
_ANY_OBJECT = msgspec.json.Decoder(dict[str, Raw])


class _Lag(Struct):
    """A file that was older than `date`, under which it is listed."""

    date: str
    since: str
    reads: int = 0


class _Memory(Struct):
    # By name, the date under which each file was listed when it was read.
    read: dict[str, str] = {}
    behind: dict[str, _Lag] = {}
    # How often each file has failed since it was last had.
    failures: dict[str, int] = {}
    listing_digest: str = ""
    # Something has left the listing, and no snapshot has removed it yet.
    owes_snapshot: bool = True


class ListedFetch:
    def __init__(
        self,
        download: Download,
        dates: dict[str, str],
        published: str,
        is_behind: Callable[[str, Path], bool],
        dates_must_agree: bool,
    ) -> None:
        """`is_behind` says whether a file's own date is older than its listing's."""
        self._is_behind = is_behind
        self._dates_must_agree = dates_must_agree
        self._download = download
        self._dates = dates
        self._file = download.memory / _READ
        self._first = not self._file.exists()
        memory = _Memory() if self._first else msgspec.json.decode(self._file.read_bytes(), type=_Memory)
        self._digest = sha256_hex(msgspec.json.encode(dates))
        self._news = self._digest != memory.listing_digest
        self._owes_snapshot = memory.owes_snapshot or any(name not in dates for name in (*memory.read, *memory.behind))
        self._current = download.reaches(newest_of(dates.values(), download), published)
        self._read = {name: date for name, date in memory.read.items() if name in dates}
        changed = {name for name, date in dates.items() if self._read.get(name) != date}
        self._behind = {name: lag for name, lag in memory.behind.items() if name in changed}
        self._failures = {name: count for name, count in memory.failures.items() if name in dates}
        self.unread = {name for name in changed if not self._rests(name)}

    def wants_snapshot(self, cheap_up_to: int, days_apart: float) -> bool:
        """Removing a record takes a whole read, which a large feed does not get each time."""
        download = self._download
        if self._first or download.forced:
            return True
        due = (self._news and len(self._dates) <= cheap_up_to) or download.days_since_baseline() >= days_apart
        return due and self._current and not download.lost and (self._owes_snapshot or download.held)

    def fetch(self, names: Iterable[str], save: Callable[[str], Path], whole: bool) -> None:
        """`whole` says that these files, with those added before, are all of the feed.

        What could be had is kept in any case, and the rest is asked for at the next fetch.
        """
        download = self._download
        lacking = set(names)
        for name in self._dates.keys() - lacking if whole else ():
            self._mark_read(name)
        try:
            faults = self._save_all(lacking, save)
        finally:
            if whole and not lacking:
                download.claim_snapshot(self._current)
            owes_snapshot = self._owes_snapshot and not download.snapshot
            memory = _Memory(self._read, self._behind, self._failures, self._digest, owes_snapshot)
            self._file.write_bytes(msgspec.json.encode(memory))
            download.advance(baseline=format_time(download.began) if whole else download.cursor.baseline)
        if self._behind:
            download.warnings.append(
                f"files older than the listing says will be asked for again: {len(self._behind):,}, "
                f"such as {download.address.quoted(min(self._behind))}"
            )
        if faults:
            raise FeedError(f"{len(lacking):,} of {len(self._dates):,} listed files could not be had. {faults[0]}")

    def _save_all(self, lacking: set[str], save: Callable[[str], Path]) -> list[str]:
        """Takes each file that it gets out of `lacking`, and gives the faults of the others."""
        download, faults, in_a_row = self._download, [], 0
        # Files that have failed go last, or enough of them would end each fetch before the rest had a turn.
        names = sorted(lacking, key=lambda name: (self._failures.get(name, 0), name))
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            for batch in batched(enumerate(names, 1), _BATCH):
                for done, name, saving in [(done, name, pool.submit(save, name)) for done, name in batch]:
                    try:
                        self._keep(name, _whole_json(saving.result()))
                        lacking.remove(name)
                        in_a_row = 0
                    except FeedError as error:
                        self._failures[name] = self._failures.get(name, 0) + 1
                        faults.append(f"{download.address.quoted(name)}: {error.cause}")
                        in_a_row = 0 if isinstance(error, FileError) else in_a_row + 1
                        if in_a_row == MOST_FAULTS_IN_A_ROW or isinstance(error, ComeBackLaterError):
                            return [f"Gave up at {faults[-1]}"]
                    download.progress("files", done, len(names))
        finally:
            pool.shutdown(cancel_futures=True)
        return faults

    def _keep(self, name: str, path: Path) -> None:
        self._download.add(path, name)
        self._failures.pop(name, None)
        if self._read.get(name) == self._dates[name] or not self._is_behind(name, path):
            self._mark_read(name)
        elif (lag := self._lag(name)).reads < QUICK_READS or self._dates_must_agree or self._rests(name):
            self._behind[name] = _Lag(lag.date, lag.since, lag.reads + 1)
        else:
            self._mark_read(name)

    def _mark_read(self, name: str) -> None:
        self._read[name] = self._dates[name]
        self._behind.pop(name, None)

    def _lag(self, name: str) -> _Lag:
        lag, date = self._behind.get(name), self._dates[name]
        return lag if lag and lag.date == date else _Lag(date, format_time(self._download.began))

    def _rests(self, name: str) -> bool:
        """Whether it has had its first reads, and must wait before the last one."""
        if self._dates_must_agree or name not in self._behind:
            return False
        lag = self._lag(name)
        return lag.reads >= QUICK_READS and lag.since > format_time(self._download.began - LAST_READ_AFTER)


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


def is_older(stored: str, listed: str) -> bool:
    """To the second, since the two may give one time to different precision. Raises ValueError for no date."""
    return parse_time(stored).partition(".")[0] < parse_time(listed).partition(".")[0]


def _whole_json(path: Path) -> Path:
    try:
        _ANY_OBJECT.decode(decode_text(path.read_bytes()))
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise FileError("not a whole JSON object") from None
    return path
