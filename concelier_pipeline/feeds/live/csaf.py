"""Fetches a CSAF provider's documents.

A fetch reads the documents that the listings show to have changed. All the others are read again from time to time.
"""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.csaf_archive import get_archive
from concelier_pipeline.feeds.live.csaf_documents import Document, release_date, save_checked
from concelier_pipeline.feeds.live.csaf_listings import WELL_KNOWN, Listings
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.feeds.live.listed import ListedFetch, Listing, is_older, newest_of
from concelier_pipeline.feeds.live.listed_memory import load_memory
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.times import format_time

_CISA = "https://raw.githubusercontent.com/cisagov/CSAF/develop/csaf_files"
_RED_HAT = "https://security.access.redhat.com/data/csaf/v2"
PROVIDERS = {
    "cisa": f"{_CISA}/OT/white/cisa-csaf-ot-feed-tlp-white.json",
    "cisa-it": f"{_CISA}/IT/white/cisa-csaf-it-feed-tlp-white.json",
    "redhat": f"{_RED_HAT}/advisories/",
    "redhat-vex": f"{_RED_HAT}/vex-feed/",
}
# Providers edit documents without changing their date, so each document is read again this often.
READ_AGAIN_DAYS = 30
# For more documents than this, downloading an archive is quicker than making two requests for each document.
MOST_SINGLE_DOCUMENTS = 5_000


def default_base(provider: str) -> str:
    if provider not in PROVIDERS and "." not in provider:
        raise UsageError(f"csaf:{provider} needs =BASE_URL, unless it is a domain or one of {', '.join(PROVIDERS)}")
    return PROVIDERS.get(provider, f"https://{provider}/{WELL_KNOWN}")


def fetch(download: Download) -> None:
    listings = Listings(download)
    documents = listings.documents
    dates = {name: document.date for name, document in documents.items()}
    digest = sha256_hex(msgspec.json.encode(dates))
    listed = ListedFetch(
        download,
        Listing(dates, len(dates), newest_of(dates.values(), download), digest, listings.published),
        load_memory(download),
        lambda name, path: _is_behind(documents[name], path),
        # Some providers list the time at which the file was written, which is later than the document's own date.
        dates_must_agree=False,
    )
    whole = listed.wants_snapshot(cheap_up_to=1_000, days_apart=7)
    if not listings.archives:
        wanted = set(documents) if whole else listed.unread | _due_again(download, documents)
    elif whole or download.days_since_baseline() >= READ_AGAIN_DAYS or len(listed.unread) > MOST_SINGLE_DOCUMENTS:
        wanted, whole = _get_archives(download, listings, listed)
    else:
        wanted = listed.unread
    download.advance(through=format_time(download.began))
    listed.fetch(wanted, lambda name: save_checked(download, documents[name], RequestOptions()), whole)


def _get_archives(download: Download, listings: Listings, listed: ListedFetch) -> tuple[set[str], bool]:
    """Downloads the provider's archives.

    Returns the documents that must still be fetched singly, and whether the feed is complete once they are.
    """
    wanted = set(listings.documents)
    for archive in listings.archives:
        try:
            wanted -= get_archive(download, archive, listings.documents)
        except FeedError as error:
            if len(wanted) <= MOST_SINGLE_DOCUMENTS:
                download.warnings.append(f"{archive.link} is unusable, so documents are read singly ({error.cause})")
            elif listed.first:
                raise FeedError(error.cause, archive.link) from None
            else:
                download.unfetched.append(InputProblem("unfetched", error.cause, archive.link))
                return listed.unread, False
    return wanted, True


def _due_again(download: Download, names: Iterable[str]) -> set[str]:
    """Returns the documents whose periodic re-read has fallen due since the last fetch.

    A hash of its name gives each document its own moment in the period. So each fetch reads only a few documents
    again, and stays under the host's limit on requests.
    """
    if not (last := max(download.cursor.through, download.cursor.baseline)):
        return set()
    start, end = int(datetime.fromisoformat(last).timestamp()), int(download.began.timestamp())
    return {name for name in names if (zlib.crc32(name.encode()) - start) % (READ_AGAIN_DAYS * 86400) < end - start}


def _is_behind(document: Document, path: Path) -> bool:
    with suppress(ValueError):
        return document.date_is_listed and is_older(release_date(path.read_bytes()), document.date)
    return False
