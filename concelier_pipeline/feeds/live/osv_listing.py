"""Reads OSV's `modified_id.csv`. It can have millions of lines, so it is streamed, and compared with its last copy."""

import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse, zip_longest
from pathlib import Path
from typing import TextIO

from concelier_pipeline.feeds.live.download import Download, published_at
from concelier_pipeline.feeds.live.listed import Listing, is_older, newest_of
from concelier_pipeline.feeds.live.listed_memory import Memory, load_memory
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import format_time, parse_time

_LINE = re.compile(r"\s*(\d{4}-\d\d-\d\d[^,]*,\S|$)")
_CHUNK = 1 << 20


def check(listing: Path) -> None:
    with _open(listing) as lines:
        if wrong := next(filterfalse(_LINE.match, lines), None):
            raise ValueError(f"not a list of dates and ids: {shortened(wrong, 80)!r}")


def compare(download: Download, path: Path) -> tuple[Listing, Memory]:
    """Returns the listing and the memory, both reduced to the records that have changed or are still wanted."""
    memory, earlier, digest = load_memory(download), download.earlier_copy(path), _digest(path)
    if memory.listing_digest == (digest if earlier == path else _digest(earlier)):
        wanted = {*memory.failures, *memory.behind}
        ids = set(map(_id, wanted)) | (_changed_ids(earlier, path) if digest != memory.listing_digest else set())
        before, entries = (_entries(copy, lambda record, _: record in ids) if ids else {} for copy in (earlier, path))
        # Records that have left the listing stay in the memory, since their absence calls for a snapshot.
        memory.read = {
            name: date
            for record, (date, name) in before.items()
            if record not in entries or (entries[record] == (date, name) and name not in wanted)
        }
    elif memory.read:
        # Release 0.1.0 kept the date of every record in the memory, so the whole listing is compared with those dates.
        entries = _entries(path, lambda *_: True)
    else:
        # Nothing tells what has been read, so this is a first read.
        entries, memory = {}, Memory() if memory.listing_digest else memory
    size, newest = _size_and_newest(download, path)
    return Listing(_by_name(entries), size, newest, digest, published_at(path), partial=True), memory


def newer_than(listing: Path, had: dict[str, str]) -> dict[str, str]:
    """Maps file names to listed dates, for the records that `had` lacks or has in an older copy.

    `had` maps each record's id to its date.
    """
    return _by_name(_entries(listing, lambda record, date: record not in had or is_older(had[record], date)))


def lists_all(listing: Path, ids: Iterable[str]) -> bool:
    unlisted = set(ids)
    with _open(listing) as lines:
        unlisted.difference_update(map(_id_in, lines))
    return not unlisted


def _changed_ids(earlier: Path, listing: Path) -> set[str]:
    """Returns the ids on the lines that differ between the two listings.

    Both listings are sorted newest first, so an unchanged line soon turns up in both, and few lines are held at a time.
    """
    dropped: set[str] = set()
    added: set[str] = set()
    for old, new in zip_longest(_chunks(earlier), _chunks(listing), fillvalue=()):
        dropped.update(old)
        added.update(new)
        unchanged = added.intersection(old) | dropped.intersection(new)
        dropped -= unchanged
        added -= unchanged
    return set(map(_id_in, dropped | added))


def _entries(listing: Path, wanted: Callable[[str, str], bool]) -> dict[str, tuple[str, str]]:
    """Maps the id of each wanted record to its date and file name.

    The whole export lists a record under each of its ecosystems, and one of those files is enough.
    """
    chosen: dict[str, tuple[str, str]] = {}
    with _open(listing) as lines:
        for line in lines:
            date, _, path = line.strip().partition(",")
            if path and wanted(record := path.rpartition("/")[2], date):
                entry = parse_time(date), f"{path}.json"
                chosen[record] = max(entry, chosen.get(record, entry))
    return chosen


def _size_and_newest(download: Download, listing: Path) -> tuple[int, str]:
    """Returns the listing's number of lines and its newest date.

    OSV's times are in UTC, so sorting the lines as text sorts them by time, except for fractions of a second.
    """
    size, now, latest = 0, format_time(download.began), list[str]()
    for lines in _chunks(listing):
        size += len(lines)
        latest = heapq.nlargest(100, [*latest, *filter(now.__gt__, lines)])
    return size, newest_of((line.partition(",")[0] for line in latest), download)


def _by_name(entries: dict[str, tuple[str, str]]) -> dict[str, str]:
    return {name: date for date, name in entries.values()}


def _id(name: str) -> str:
    return name.rpartition("/")[2].removesuffix(".json")


def _id_in(line: str) -> str:
    return line.strip().partition(",")[2].rpartition("/")[2]


def _chunks(listing: Path) -> Iterator[list[str]]:
    with _open(listing) as file:
        while lines := file.readlines(_CHUNK):
            yield lines


def _digest(listing: Path) -> str:
    with listing.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _open(listing: Path) -> TextIO:
    return listing.open(encoding="utf-8-sig")
