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
from concelier_pipeline.feeds.live.listed import ListedFetch, forget_listing, is_older, newest_of
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.times import format_time, parse_time

# Past this many changes, the archive is quicker than a request for each.
MOST_SINGLE_RECORDS = 5_000
SMALL_FEED = 50_000


class _Dated(Struct):
    id: str
    modified: str


def default_base(_: str) -> str:
    return "https://storage.googleapis.com/osv-vulnerabilities/"


def fetch(download: Download) -> None:
    folder = download.address.file(f"{download.argument}/") if download.argument else download.address.folder
    listing = None
    with suppress(MissingError):
        listing = download.listing(folder.join("modified_id.csv"), Terms(_dates))
    if not listing or download.lost:
        _fetch_archives_alone(download, folder)
        return
    dates = _dates(listing)
    listed = ListedFetch(
        download, dates, published_at(listing), lambda name, path: _is_behind(path, dates[name]), dates_must_agree=True
    )
    whole = listed.wants_snapshot(cheap_up_to=SMALL_FEED, days_apart=1) or len(listed.unread) > MOST_SINGLE_RECORDS
    if whole:
        # The archive can be older than the listing. Fetch what it lacks, or newer records would be removed.
        had = _archived(_get_archives(download, folder, anyway=True))
        wanted = {name for name, date in dates.items() if _id(name) not in had or is_older(had[_id(name)], date)}
    else:
        wanted = listed.unread
    listed.fetch(wanted, lambda name: download.save(listed_file(folder, name), Terms()), whole)


def _fetch_archives_alone(download: Download, folder: httpx.URL) -> None:
    if archives := _get_archives(download, folder, anyway=False):
        # Without a date from the server, an archive is taken to be its latest.
        published = max(published_at(one) if one.stat().st_mtime else format_time(download.began) for one in archives)
        download.claim_snapshot(download.reaches(newest_of(_archived(archives).values(), download), published))
    # After a whole read, the earlier listing no longer tells what the store holds.
    forget_listing(download)
    download.advance()


def _get_archives(download: Download, folder: httpx.URL, anyway: bool) -> list[Path]:
    """All of the feed, or nothing if none of it has changed."""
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
        names = decode_text(download.save(download.address.file("ecosystems.txt"), Terms()).read_bytes())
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
        return is_older(msgspec.json.decode(decode_text(path.read_bytes()), type=_Dated).modified, listed)
    return False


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


def _archived(archives: list[Path]) -> dict[str, str]:
    decoder = msgspec.json.Decoder(_Dated)
    dates: dict[str, str] = {}
    for file in iter_files(archives):
        # The observe stage reports what cannot be read.
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            record = decoder.decode(file.data)
            dates[record.id] = max(parse_time(record.modified), dates.get(record.id, ""))
    return dates
