"""Downloads one file from a CSAF provider, and checks it against its published hash."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import msgspec
from msgspec import Struct

from concelier_pipeline.feeds.live.address import confined
from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FileError
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.times import parse_time

_HASH_FILE = RequestOptions(max_size=1 << 20)
_DIGEST = re.compile(rb"\b(?:[0-9a-f]{128}|[0-9a-f]{64})\b")
_ALGORITHMS = {64: "sha256", 128: "sha512"}


class Document(NamedTuple):
    # The URL, absolute or relative to `within`. It stays text until it is fetched, since parsing 200,000 URLs is slow.
    link: str
    # The folder that the document and its hash files must lie in.
    within: httpx.URL
    date: str = ""
    date_is_listed: bool = False
    hashes: tuple[httpx.URL, ...] = ()
    must_have_hash: bool = False


class _Tracking(Struct):
    current_release_date: str


class _Head(Struct):
    tracking: _Tracking


class _DatedDocument(Struct):
    document: _Head


def release_date(data: bytes) -> str:
    """Returns the document's `current_release_date`, or an empty string if the date cannot be read."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        return parse_time(
            msgspec.json.decode(decode_text(data), type=_DatedDocument).document.tracking.current_release_date
        )
    return ""


def save_checked(download: Download, document: Document, terms: RequestOptions) -> Path:
    url = confined(document.within.join(document.link), document.within)
    path = download.save(url, terms)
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
