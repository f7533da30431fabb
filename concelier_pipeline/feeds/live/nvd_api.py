"""Paging through NVD's API 2.0."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.feeds.live.client import RateLimit, Terms
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError, PassingError
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.times import format_time, parse_time

LONGEST_WINDOW = timedelta(days=120)
# A record can become visible some time after the date that it bears.
OVERLAP = timedelta(hours=2)
PAGE_SIZE = 2000
RATE_SECONDS = 30.0
_MOST_SCANS = 2
_MOST_PAGES = 2000


class _Cve(Struct):
    id: str


class _Entry(Struct):
    cve: _Cve


class _Page(Struct, rename="camel"):
    total_results: int
    timestamp: str
    vulnerabilities: list[Raw]


class Api:
    def __init__(self, download: Download, url: httpx.URL) -> None:
        key = download.nvd_api_key
        if not (key.isascii() and key.isprintable()):
            raise FeedError("the NVD API key holds characters that no key has")
        self._download = download
        self._url = url
        # Throttling has been both 403 and 429. Seven attempts outlast the span of the limit.
        self._terms = Terms(
            _page,
            attempts=7,
            throttled=(403, 429),
            rate=RateLimit(50 if key else 5, RATE_SECONDS),
            secret_headers={"apiKey": key} if key else {},
        )

    def probe(self) -> None:
        """Raises MissingError if a mirror has no API. Once it has answered, a 403 is taken for throttling."""
        answered = self._download.memory / "api"
        if not answered.exists():
            # A temporary fault is ignored here, since the real requests retry.
            with suppress(PassingError):
                url = self._url.copy_with(params={"resultsPerPage": 1, "startIndex": 0})
                self._download.save(url, replace(self._terms, attempts=1, throttled=(429,)))
                answered.touch()

    def get_everything(self) -> None:
        began = format_time(self._download.began)
        self._download.advance(baseline=began, through=min(began, self._get_window({})))

    def get_changes(self) -> str:
        """Gives the time that has been reached, which is the service's if its clock is behind ours."""
        download = self._download
        start = min(datetime.fromisoformat(download.cursor.through), download.began) - OVERLAP
        while start < download.began:
            end = min(start + LONGEST_WINDOW, download.began)
            answered = self._get_window({"lastModStartDate": _spelled(start), "lastModEndDate": _spelled(end)})
            download.advance(through=min(format_time(end), answered))
            start = end
        return download.cursor.through

    def _get_window(self, window: dict[str, str]) -> str:
        """Gives the time of the first answer."""
        seen: set[str] = set()
        answered = ""
        for _ in range(_MOST_SCANS):
            offset = total = 0
            for _ in range(_MOST_PAGES):
                page = self._get_page(window, offset)
                answered = answered or parse_time(page.timestamp)
                seen.update(map(_id, page.vulnerabilities))
                # A record edited while we page leaves the window. Later ones then shift, and one would be missed.
                left, total = total - page.total_results, page.total_results
                self._download.progress("records", len(seen), total)
                if left > 0:
                    offset = max(0, offset - left)
                    continue
                offset += len(page.vulnerabilities)
                if offset >= total and len(seen) >= total:
                    return answered
                if offset >= total or not page.vulnerabilities:
                    break
        raise FeedError(f"incomplete: the API gave {len(seen):,} of the {total:,} records that it announced")

    def _get_page(self, window: dict[str, str], offset: int) -> _Page:
        url = self._url.copy_with(params={**window, "resultsPerPage": PAGE_SIZE, "startIndex": offset})
        page = _page(path := self._download.save(url, self._terms))
        if page.vulnerabilities:
            self._download.add(path, "/".join(["api", *window.values(), f"{offset}.json"]))
        return page


def _page(path: Path) -> _Page:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Page)
    except msgspec.DecodeError as error:
        raise ValueError(f"not a whole page of results: {error}") from None


def _id(entry: Raw) -> str:
    try:
        return msgspec.json.decode(entry, type=_Entry).cve.id
    except msgspec.DecodeError:
        # The observe stage rejects it, and the rest of its page goes on.
        return sha256_hex(bytes(entry))


def _spelled(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
