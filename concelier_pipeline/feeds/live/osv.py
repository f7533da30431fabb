"""OSV.dev's export: `all.zip` at first, then the records that `modified_id.csv` shows to have changed."""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import httpx
import msgspec
from msgspec import Struct

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.feeds.live.address import listed_file
from concelier_pipeline.feeds.live.client import Terms
from concelier_pipeline.feeds.live.download import ARCHIVE, Download, published_at
from concelier_pipeline.feeds.live.errors import FeedError, MissingError
from concelier_pipeline.feeds.live.listed import Listed, forget_listing, newest_of
from concelier_pipeline.model.times import format_time, parse_time

# Past this many changes, the archive is quicker than a request for each.
MOST_SINGLE_RECORDS = 5_000
SMALL_FEED = 50_000
# The listing and a record may give one time to different precision.
_TO_THE_SECOND = len("2025-01-01T00:00:00")


class _Dated(Struct):
    id: str
    modified: str


def default_base(_: str) -> str:
    return "https://storage.googleapis.com/osv-vulnerabilities/"


def fetch(download: Download) -> None:
    folder = download.address.file(f"{download.argument}/") if download.argument else download.address.folder
    try:
        listing = download.listing(folder.join("modified_id.csv"), Terms(_dates))
    except MissingError:
        _fetch_archive_alone(download, folder)
        return
    dates = _dates(listing)
    listed = Listed(download, dates, published_at(listing))
    whole = listed.wants_snapshot(cheap_up_to=SMALL_FEED, days_apart=1) or len(listed.unread) > MOST_SINGLE_RECORDS
    if whole:
        # The archive can be older than the listing. Made up from single files, it removes no newer record.
        archived = _archived(download.get(folder.join("all.zip"), ARCHIVE))
        wanted = {name for name, date in dates.items() if archived.get(_id(name), "") < date[:_TO_THE_SECOND]}
    else:
        wanted = listed.unread
    listed.fetch(wanted, lambda name: download.save(listed_file(folder, name), Terms()), whole)


def _fetch_archive_alone(download: Download, folder: httpx.URL) -> None:
    try:
        archive = download.get_if_changed(folder.join("all.zip"), ARCHIVE)
    except MissingError as error:
        raise FeedError(f"{error}{_ecosystems(download)}") from None
    if archive:
        # Without a date from the server, its one archive is taken to be its latest.
        published = published_at(archive) if archive.stat().st_mtime else format_time(download.began)
        download.claim_snapshot(download.reaches(newest_of(_archived(archive).values(), download), published))
    # What an earlier listing showed says nothing of the store from here on.
    forget_listing(download)
    download.advance()


def _ecosystems(download: Download) -> str:
    with suppress(FeedError):
        names = download.save(download.address.file("ecosystems.txt"), Terms()).read_text("utf-8", "replace")
        spellings = {name.lower(): name for name in names.splitlines()}
        near = get_close_matches(download.argument.lower(), spellings, 1)
        if near and spellings[near[0]] != download.argument:
            return f". Did you mean osv:{download.address.quoted(spellings[near[0]])}?"
    return ""


def _dates(listing: Path) -> dict[str, str]:
    """By file. The whole export lists a record under each of its ecosystems, and one of them will do."""
    chosen: dict[str, tuple[str, str]] = {}
    with listing.open(encoding="utf-8-sig") as lines:
        for line in filter(str.strip, lines):
            date, _, path = line.strip().partition(",")
            try:
                entry = parse_time(date if path else ""), f"{path}.json"
            except ValueError:
                raise ValueError(f"not a list of dates and ids: {line[:80]!r}") from None
            chosen[_id(entry[1])] = max(entry, chosen.get(_id(entry[1]), entry))
    return {name: date for date, name in chosen.values()}


def _id(name: str) -> str:
    return name.rpartition("/")[2].removesuffix(".json")


def _archived(archive: Path) -> dict[str, str]:
    decoder, dates = msgspec.json.Decoder(_Dated), {}
    for file in iter_files([archive]):
        # The observe stage reports what cannot be read.
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            record = decoder.decode(file.data)
            dates[record.id] = parse_time(record.modified)
    return dates
