"""Fetches CISA's catalogue of Known Exploited Vulnerabilities. It is one file, so every read is a snapshot."""

from pathlib import Path

import httpx
import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.model.canonical import decode_text

_FILE = "known_exploited_vulnerabilities.json"
# CISA's own mirror. It is needed because CISA's web site refuses some cloud addresses.
MIRROR = f"https://raw.githubusercontent.com/cisagov/kev-data/develop/{_FILE}"


class _Catalogue(Struct, rename="camel"):
    date_released: str
    vulnerabilities: list[Raw]


def default_base(_: str) -> str:
    return f"https://www.cisa.gov/sites/default/files/feeds/{_FILE}"


def fetch(download: Download) -> None:
    address = download.address
    url = address.url if address.is_file else address.file(_FILE)
    try:
        download.get_if_changed(url, RequestOptions(_check))
    except FeedError as error:
        # A user who gives another address may not want any other host to be contacted.
        if url != default_base(""):
            raise
        _get_from_mirror(download, error)
    download.advance()


def _get_from_mirror(download: Download, fault: FeedError) -> None:
    try:
        download.get_if_changed(httpx.URL(MIRROR), RequestOptions(_check))
    except FeedError as error:
        raise FeedError(f"{fault}; {error}") from None
    download.warnings.append(f"it was read from CISA's mirror ({fault})")


def _check(path: Path) -> None:
    try:
        msgspec.json.decode(decode_text(path.read_bytes()), type=_Catalogue)
    except msgspec.DecodeError as error:
        raise ValueError(f"not a whole KEV catalogue: {error}") from None
