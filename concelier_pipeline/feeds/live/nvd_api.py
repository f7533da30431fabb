"""Pages through NVD's API 2.0."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.feeds.live.client import RateLimit, RequestOptions
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError, TemporaryError
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.times import format_time, parse_time

LONGEST_WINDOW = timedelta(days=120)
# A record can become visible some time after its own date, so each fetch starts this long before the cursor.
OVERLAP = timedelta(hours=2)
PAGE_SIZE, SMALL_PAGE_SIZE = 2000, 500
RATE_SECONDS = 30.0
_MOST_SCANS = 2
_MOST_PAGES = 4000
_SHORTEST_WINDOW = timedelta(seconds=1)
_MOST_SPLITS = 40
# After this many windows in a row that gave no page at all, the service is taken to be down.
_MOST_SILENT_WINDOWS = 3
_BEFORE_ANY_RECORD = parse_time("1999-01-01")


class _Cve(Struct):
    id: str


class _NvdEntry(Struct):
    cve: _Cve


class _NvdPage(Struct, rename="camel"):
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
        self._page_size = PAGE_SIZE
        self._pages = self._splits = self._silent_windows = 0
        # NVD has signalled throttling with both 403 and 429. Seven attempts last longer than the rate limit's period.
        self._terms = RequestOptions(
            _page,
            attempts=7,
            throttled=(403, 429),
            rate=RateLimit(50 if key else 5, RATE_SECONDS),
            secret_headers={"apiKey": key} if key else {},
        )

    def probe(self) -> None:
        """Raises MissingError if a mirror has no API. Once the API has answered, a 403 is taken for throttling."""
        answered = self._download.memory / "api"
        if not answered.exists():
            # A temporary fault is ignored here, since the real requests retry.
            with suppress(TemporaryError):
                url = self._url.copy_with(params={"resultsPerPage": 1, "startIndex": 0})
                self._download.save(url, replace(self._terms, attempts=1, throttled=(429,)))
                answered.touch()

    def get_everything(self) -> bool:
        """Reads all records with no date window, and returns whether that succeeded.

        If the read fails part way, the cursor is set before the first record. `get_changes` then reads everything in
        date windows, which can be split when they fail.
        """
        download, began = self._download, format_time(self._download.began)
        try:
            download.advance(baseline=began, through=min(began, self._get_window({})))
        except TemporaryError as error:
            if not self._pages:
                raise
            download.warnings.append(f"it is read in windows, and so removes nothing this time ({error})")
            download.advance(baseline=began, through=_BEFORE_ANY_RECORD)
            return False
        return True

    def get_changes(self) -> str:
        """Reads the changes since the cursor, and returns the time that has been reached.

        That time is the service's own if the service's clock is behind ours.
        """
        download = self._download
        known = min(datetime.fromisoformat(download.cursor.through), download.began)
        start, ends = known - OVERLAP, list[datetime]()
        while start < download.began:
            end = ends.pop() if ends else min(start + LONGEST_WINDOW, download.began)
            pages_before = self._pages
            try:
                answered = self._get_window({"lastModStartDate": _api_time(start), "lastModEndDate": _api_time(end)})
            except TemporaryError:
                if not self._may_split(end - start, silent=self._pages == pages_before):
                    raise
                # The later pages of a window with many records time out, so the window is split in half.
                ends += [end, start + (end - start) / 2]
            else:
                download.advance(through=min(format_time(max(end, known)), answered))
                start = end
        return download.cursor.through

    def _may_split(self, span: timedelta, silent: bool) -> bool:
        self._splits += 1
        if silent:
            self._silent_windows += 1
            self._page_size = SMALL_PAGE_SIZE
        return span > _SHORTEST_WINDOW and self._splits <= _MOST_SPLITS and self._silent_windows < _MOST_SILENT_WINDOWS

    def _get_window(self, window: dict[str, str]) -> str:
        """Reads all pages of one window, and returns the service's time in the first answer."""
        seen: set[str] = set()
        answered = ""
        for _ in range(_MOST_SCANS):
            offset = total = 0
            for _ in range(_MOST_PAGES):
                page = self._get_page(window, offset)
                answered = answered or parse_time(page.timestamp)
                seen.update(map(_id, page.vulnerabilities))
                # A record that is edited while we page leaves the window. The later records then shift forward, so the
                # offset must go back, or a record would be missed.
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
        raise TemporaryError(f"incomplete: the API gave {len(seen):,} of the {total:,} records that it announced")

    def _get_page(self, window: dict[str, str], offset: int) -> _NvdPage:
        url = self._url.copy_with(params={**window, "resultsPerPage": self._page_size, "startIndex": offset})
        page = _page(path := self._download.save(url, self._terms))
        self._pages, self._silent_windows = self._pages + 1, 0
        if page.vulnerabilities:
            self._download.add(path, "/".join(["api", *window.values(), f"{offset}.json"]))
            # The page is kept even if its window fails.
            self._download.advance()
        return page


def _page(path: Path) -> _NvdPage:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_NvdPage)
    except msgspec.DecodeError as error:
        raise ValueError(f"not a whole page of results: {error}") from None


def _id(entry: Raw) -> str:
    try:
        return msgspec.json.decode(entry, type=_NvdEntry).cve.id
    except msgspec.DecodeError:
        # The entry is counted under its hash. The observe stage rejects it, and reads the rest of its page.
        return sha256_hex(bytes(entry))


def _api_time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
