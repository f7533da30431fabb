"""A CSAF provider's documents, each checked against its published hash."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from concelier_pipeline.feeds.live.address import confined
from concelier_pipeline.feeds.live.client import Terms
from concelier_pipeline.feeds.live.csaf_listings import WELL_KNOWN, Document, Listings
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FileError
from concelier_pipeline.feeds.live.listed import ListedFetch, is_older
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.errors import UsageError

_CISA = "https://raw.githubusercontent.com/cisagov/CSAF/develop/csaf_files"
PROVIDERS = {
    "cisa": f"{_CISA}/OT/white/cisa-csaf-ot-feed-tlp-white.json",
    "cisa-it": f"{_CISA}/IT/white/cisa-csaf-it-feed-tlp-white.json",
    "redhat": "https://security.access.redhat.com/data/csaf/v2/advisories/",
}

_HASH_FILE = Terms(max_size=1 << 20)
_DIGEST = re.compile(rb"\b(?:[0-9a-f]{128}|[0-9a-f]{64})\b")
_ALGORITHMS = {64: "sha256", 128: "sha512"}


class _Tracking(Struct):
    current_release_date: str


class _Head(Struct):
    tracking: _Tracking


class _Dated(Struct):
    document: _Head


def default_base(provider: str) -> str:
    if provider not in PROVIDERS and "." not in provider:
        raise UsageError(f"csaf:{provider} needs =BASE_URL, unless it is a domain or one of {', '.join(PROVIDERS)}")
    return PROVIDERS.get(provider, f"https://{provider}/{WELL_KNOWN}")


def fetch(download: Download) -> None:
    listings = Listings(download)
    documents = listings.documents
    listed = ListedFetch(
        download,
        {name: document.date for name, document in documents.items()},
        listings.published,
        lambda name, path: _is_behind(documents[name], path),
        # Some providers list the time at which the file was written.
        dates_must_agree=False,
    )
    whole = listed.wants_snapshot(cheap_up_to=1_000, days_apart=7)
    listed.fetch(documents if whole else listed.unread, lambda name: _save(download, documents[name]), whole)


def _is_behind(document: Document, path: Path) -> bool:
    with suppress(ValueError, msgspec.DecodeError):
        tracking = msgspec.json.decode(decode_text(path.read_bytes()), type=_Dated).document.tracking
        return document.date_is_listed and is_older(tracking.current_release_date, document.date)
    return False


def _save(download: Download, document: Document) -> Path:
    url = confined(document.url, document.within)
    path = download.save(url, Terms())
    beside = [url.copy_with(path=f"{url.path}.{algorithm}") for algorithm in _ALGORITHMS.values()]
    for hash_url in [confined(link, document.within) for link in document.hashes] or beside:
        published = None
        with suppress(FileError):
            published = download.save(hash_url, _HASH_FILE)
        if published:
            _check_hash(path, published)
            return path
    if document.hashes or document.must_have_hash:
        raise FileError("its hash file is missing")
    return path


def _check_hash(path: Path, published: Path) -> None:
    found = _DIGEST.search(published.read_bytes().lower())
    published.unlink()
    if not found:
        raise FileError("its hash file holds no hash")
    with path.open("rb") as file:
        if hashlib.file_digest(file, _ALGORITHMS[len(found[0])]).hexdigest() != found[0].decode():
            raise FileError("it does not match its published hash")
