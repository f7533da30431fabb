"""Fetches OSV.dev's export: first `all.zip`, and then the records that `modified_id.csv` shows to have changed."""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import httpx
import msgspec
from msgspec import Struct

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.feeds.live import osv_listing
from concelier_pipeline.feeds.live.address import listed_file
from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.download import ARCHIVE, Download, published_at
from concelier_pipeline.feeds.live.errors import FeedError, MissingError
from concelier_pipeline.feeds.live.listed import ListedFetch, is_older, newest_of
from concelier_pipeline.feeds.live.listed_memory import forget_memory
from concelier_pipeline.formats.mirror_summary import read_mirror_summary
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.coverage import MIRROR_SUMMARY
from concelier_pipeline.model.times import format_time, parse_time

# If the changes exceed both this number and this share of the feed, the archive is quicker than single requests.
# For example, a feed of a million records is read from the archive when more than 20,000 records have changed.
MOST_SINGLE_RECORDS, MOST_SINGLE_SHARE = 5_000, 0.02
# Removing a record needs the whole archive. While a removal is pending, a small feed downloads the archive at once, a
# huge feed weekly, and any other feed daily.
SMALL_FEED, HUGE_FEED = 50_000, 500_000


class _DatedRecord(Struct):
    id: str
    modified: str


def default_base(_: str) -> str:
    return "https://storage.googleapis.com/osv-vulnerabilities/"


def fetch(download: Download) -> None:
    folder = download.address.file(f"{download.argument}/") if download.argument else download.address.folder
    path = None
    if download.address.folder != default_base(""):
        with suppress(MissingError):
            summary = download.save(download.address.file(MIRROR_SUMMARY), RequestOptions())
            download.mirror = read_mirror_summary(summary.read_bytes())
    with suppress(MissingError):
        path = download.listing(folder.join("modified_id.csv"), RequestOptions(osv_listing.check))
    if not path or download.lost:
        _fetch_archives_alone(download, folder)
        return
    listing, memory = osv_listing.compare(download, path)
    listed = ListedFetch(
        download, listing, memory, lambda name, file: _is_behind(file, listing.dates[name]), dates_must_agree=True
    )
    wanted, days_apart = listed.unread, 7 if listing.size > HUGE_FEED else 1
    many = len(wanted) > max(MOST_SINGLE_RECORDS, MOST_SINGLE_SHARE * listing.size)
    if whole := many or listed.wants_snapshot(SMALL_FEED, days_apart):
        # The archive can be older than the listing. Fetch what it lacks, or the snapshot would remove the newer
        # records.
        archived = _archived(_get_archives(download, folder, anyway=True))
        newer = osv_listing.newer_than(path, archived)
        # An archive that is older than the listing can still hold a deleted record, whose removal then takes another
        # whole read.
        listed.keeps_deleted = not osv_listing.lists_all(path, archived)
        listing.dates.update(newer)
        wanted = set(newer)
    listed.fetch(wanted, lambda name: download.save(listed_file(folder, name), RequestOptions()), whole)


def _fetch_archives_alone(download: Download, folder: httpx.URL) -> None:
    if archives := _get_archives(download, folder, anyway=False):
        # If the server gives no date, the archive is assumed to be up to date.
        published = max(
            published_at(archive) if archive.stat().st_mtime else format_time(download.began) for archive in archives
        )
        download.claim_snapshot(download.reaches(newest_of(_archived(archives).values(), download), published))
    # After a whole read, the earlier listing no longer tells what the store holds.
    forget_memory(download)
    download.advance()


def _get_archives(download: Download, folder: httpx.URL, anyway: bool) -> list[Path]:
    """Returns the archives that make up the whole feed, or an empty list if none of them has changed."""
    try:
        return list(filter(None, [download.get_if_changed(folder.join("all.zip"), ARCHIVE, anyway)]))
    except MissingError as error:
        names = _ecosystems(download)
        if download.argument or not names:
            raise FeedError(f"{error}{_hint(download, names)}") from None
    urls = [download.address.file(f"{name}/all.zip") for name in names]
    changed = {url: download.get_if_changed(url, ARCHIVE, anyway) for url in urls}
    return [path or download.get(url, ARCHIVE) for url, path in changed.items()] if any(changed.values()) else []


def _ecosystems(download: Download) -> list[str]:
    with suppress(MissingError):
        names = decode_text(download.save(download.address.file("ecosystems.txt"), RequestOptions()).read_bytes())
        return sorted(set(filter(None, map(str.strip, names.splitlines()))))
    return []


def _hint(download: Download, ecosystems: list[str]) -> str:
    spellings = {name.lower(): name for name in ecosystems}
    near = get_close_matches(download.argument.lower(), spellings, 1)
    if near and spellings[near[0]] != download.argument:
        return f". Did you mean osv:{download.address.quoted(spellings[near[0]])}?"
    return ""


def _is_behind(path: Path, listed: str) -> bool:
    with suppress(ValueError, msgspec.DecodeError):
        return is_older(msgspec.json.decode(decode_text(path.read_bytes()), type=_DatedRecord).modified, listed)
    return False


def _archived(archives: list[Path]) -> dict[str, str]:
    decoder = msgspec.json.Decoder(_DatedRecord)
    dates: dict[str, str] = {}
    for file in iter_files(archives):
        # The observe stage reports what cannot be read.
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            record = decoder.decode(file.data)
            dates[record.id] = max(parse_time(record.modified), dates.get(record.id, ""))
    return dates
