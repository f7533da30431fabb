"""Fetches feeds that list each record's file with its date, by comparing the listing with what has been read.

A cursor that held only one date would miss a record that is published late under an earlier date, and every deletion.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import ComeBackLaterError, FeedError, FileError
from concelier_pipeline.feeds.live.listed_memory import Lag, Memory, save_memory
from concelier_pipeline.feeds.live.record_files import ALWAYS_TOLERATED, most_bad_files, record_in_file
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.model.times import format_time, parse_time

_PARALLEL_DOWNLOADS = 4
_BATCH = 100
MOST_FAULTS_IN_A_ROW = 5
# In some feeds, a file may rightly be older than its listing says. Such a file is read at `QUICK_READS` fetches in case
# the server is lagging, and one last time once `LAST_READ_AFTER` has passed.
QUICK_READS, LAST_READ_AFTER = 3, timedelta(days=2)
_OUTDATED = "it is older than the listing says"


class Listing(NamedTuple):
    # Maps each file's name to its listed date.
    dates: dict[str, str]
    size: int
    newest: str
    digest: str
    published: str
    # True if `dates` has only the files that may need reading. The kept listing then takes the place of `Memory.read`.
    partial: bool = False


class ListedFetch:
    def __init__(
        self,
        download: Download,
        listing: Listing,
        memory: Memory,
        is_behind: Callable[[str, Path], bool],
        dates_must_agree: bool,
    ) -> None:
        """Compares the listing with the memory. `is_behind` tells whether a file is older than its listed date."""
        self._is_behind = is_behind
        self._dates_must_agree = dates_must_agree
        self._download = download
        self._listing = listing
        self._dates = dates = listing.dates
        self.first = not memory.listing_digest
        # The caller sets this if a whole read brings records that are no longer listed.
        self.keeps_deleted = False
        self._is_changed = listing.digest != memory.listing_digest
        self._owes_snapshot = memory.owes_snapshot or any(name not in dates for name in (*memory.read, *memory.behind))
        has_later_record = listing.newest > download.cursor.newest
        self._current = download.reaches(listing.newest, listing.published)
        self._read = {name: date for name, date in memory.read.items() if name in dates}
        changed = {name for name, date in dates.items() if self._read.get(name) != date}
        self._behind = {name: lag for name, lag in memory.behind.items() if name in changed}
        self._failures = {name: count for name, count in memory.failures.items() if name in dates}
        self.unread = {name for name in changed if not self._awaits_last_read(name)}.union(self._failures)
        download.has_news = has_later_record or bool(self.unread)

    def wants_snapshot(self, cheap_up_to: int, days_apart: float) -> bool:
        """Tells whether this fetch should read the whole feed, which is the only way to remove a record.

        A first or forced fetch always does. Otherwise a removal must be pending, and the read must be due: a feed of
        up to `cheap_up_to` files is due when its listing changes, and any feed is due after `days_apart` days.
        """
        download = self._download
        if self.first or download.forced:
            return True
        due = (self._is_changed and self._listing.size <= cheap_up_to) or download.days_since_baseline() >= days_apart
        return due and self._current and not download.lost and (self._owes_snapshot or download.held)

    def fetch(self, names: Iterable[str], save: Callable[[str], Path], whole: bool) -> None:
        """Downloads the named files. `whole` says that these files, with those added before, are all of the feed.

        The files that were downloaded are kept in any case, and the rest are asked for at the next fetch. A few bad
        files are reported as unfetched, and many bad files fail the feed.
        """
        download, listing = self._download, self._listing
        wanted = set(names)
        for name in self._dates.keys() - wanted if whole else ():
            self._mark_read(name)
        untried = wanted - self._failures.keys()
        self._failures = {name: self._failures.get(name, 0) for name in wanted}
        try:
            faults = self._save_all(save)
            most = min(most_bad_files(listing.size), listing.size - 1)
            got_no_news = len(untried) > ALWAYS_TOLERATED and untried <= faults.keys()
            if faults and (len(faults) > most or (got_no_news and not whole)):
                raise self._failed(*next(iter(faults.items())))
            outdated = dict.fromkeys(self._behind if self._dates_must_agree else (), _OUTDATED)
            download.unfetched += [self._unfetched(name, cause) for name, cause in (outdated | faults).items()]
            download.has_news = False
            if whole:
                download.claim_snapshot(self._current)
        finally:
            read = {} if listing.partial else self._read
            owes_snapshot = self.keeps_deleted or (self._owes_snapshot and not download.snapshot)
            save_memory(download, Memory(read, self._behind, self._failures, listing.digest, owes_snapshot))
            download.advance(baseline=format_time(download.began) if whole else download.cursor.baseline)
        if self._behind and not self._dates_must_agree:
            download.warnings.append(
                f"files older than the listing says will be asked for again: {len(self._behind):,}, "
                f"such as {download.address.quoted(min(self._behind))}"
            )

    def _unfetched(self, name: str, cause: str) -> InputProblem:
        """Returns the problem for a file that could not be fetched.

        The listed date takes the place of the file's bytes, so that dismissing the problem does not also dismiss it for
        a later version of the file.
        """
        shown, edition = self._download.address.quoted(name), self._dates.get(name, "").encode()
        return InputProblem("unfetched", cause, shown, records=(record_in_file(name),), data=edition)

    def _failed(self, name: str, cause: str, lead: str = "") -> FeedError:
        lacking = f"{len(self._failures):,} of {self._listing.size:,} listed files could not be had"
        return FeedError(f"{lacking}. {lead}{self._download.address.quoted(name)}: {cause}")

    def _save_all(self, save: Callable[[str], Path]) -> dict[str, str]:
        """Downloads every file that is still wanted, and returns the cause of each failure by file name.

        `_failures` maps each wanted file to how often it has failed, which is 0 for a file that was never tried. A file
        leaves `_failures` once it is downloaded.
        """
        download, faults, in_a_row = self._download, {}, 0
        # Files that have failed before go last. Otherwise their repeated failures could end each fetch before the other
        # files are tried.
        names = sorted(self._failures, key=lambda name: (self._failures[name], name))
        pool = ThreadPoolExecutor(_PARALLEL_DOWNLOADS)
        try:
            for batch in batched(enumerate(names, 1), _BATCH):
                for done, name, saving in [(done, name, pool.submit(save, name)) for done, name in batch]:
                    try:
                        self._keep(name, self._readable(name, saving.result()))
                        in_a_row = 0
                    except FeedError as error:
                        self._failures[name] += 1
                        faults[name] = error.cause
                        in_a_row = 0 if isinstance(error, FileError) else in_a_row + 1
                        if in_a_row == MOST_FAULTS_IN_A_ROW or isinstance(error, ComeBackLaterError):
                            raise self._failed(name, error.cause, "Gave up at ") from None
                    download.progress("files", done, len(names))
        finally:
            pool.shutdown(cancel_futures=True)
        return faults

    def _readable(self, name: str, path: Path) -> Path:
        """Returns the path, or raises FileError if the file holds no readable advisory.

        If such a file were stored and then rejected, it would not be fetched again, and would block a snapshot.
        """
        reading = read_file(InputFile(name, path.read_bytes()))
        if reading.rejections:
            raise FileError(self._download.address.quoted(reading.rejections[0].cause))
        if not reading.records:
            raise FileError("it holds no advisory")
        return path

    def _keep(self, name: str, path: Path) -> None:
        self._download.add(path, name)
        del self._failures[name]
        if self._read.get(name) == self._dates[name] or not self._is_behind(name, path):
            self._mark_read(name)
        elif (lag := self._lag(name)).reads < QUICK_READS or self._dates_must_agree or self._awaits_last_read(name):
            self._behind[name] = Lag(lag.date, lag.since, lag.reads + 1)
        else:
            self._mark_read(name)

    def _mark_read(self, name: str) -> None:
        self._read[name] = self._dates[name]
        self._behind.pop(name, None)

    def _lag(self, name: str) -> Lag:
        lag, date = self._behind.get(name), self._dates[name]
        return lag if lag and lag.date == date else Lag(date, format_time(self._download.began))

    def _awaits_last_read(self, name: str) -> bool:
        """Tells whether an outdated file has had its quick reads, and must still wait for its last read."""
        if self._dates_must_agree or name not in self._behind:
            return False
        lag = self._lag(name)
        return lag.reads >= QUICK_READS and lag.since > format_time(self._download.began - LAST_READ_AFTER)


def newest_of(dates: Iterable[str], download: Download) -> str:
    """Returns the newest date. Unreadable and future dates say nothing of a feed's age, and are ignored."""
    newest, now = "", format_time(download.began)
    for date in dates:
        with suppress(ValueError):
            if newest < (moment := parse_time(date)) <= now:
                newest = moment
    return newest


def is_older(stored: str, listed: str) -> bool:
    """Tells whether `stored` is older than `listed`. Raises ValueError if either is not a date.

    Only whole seconds are compared, since a file and its listing may give the same time to different precision.
    """
    return parse_time(stored).partition(".")[0] < parse_time(listed).partition(".")[0]
