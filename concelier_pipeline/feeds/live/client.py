"""Downloads one file, with retries. The file appears whole or not at all."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

import httpx
import stamina

from concelier_pipeline.feeds.limits import MAX_FILE_SIZE, MIB
from concelier_pipeline.feeds.live.address import FeedAddress
from concelier_pipeline.feeds.live.errors import (
    ComeBackLaterError,
    FeedError,
    FileError,
    MissingError,
    RefusedError,
    TemporaryError,
)
from concelier_pipeline.feeds.live.local import LocalFiles

# NVD can take over a minute to answer.
TIMEOUT = httpx.Timeout(120, connect=20)
LONGEST_DOWNLOAD_SECONDS = 4 * 3600
LONGEST_WAIT_SECONDS = 300
MOST_REDIRECTS = 10
_HEADERS = {"User-Agent": "concelier-pipeline"}

# httpx logs each URL with its query, and stamina reports each retry on standard output.
logging.getLogger("httpx").setLevel(logging.WARNING)
stamina.instrumentation.set_on_retry_hooks([])


class RateLimit:
    def __init__(self, requests: int, seconds: float) -> None:
        self._seconds = seconds
        self._sent: deque[float] = deque(maxlen=requests)

    def wait(self) -> None:
        if len(self._sent) == self._sent.maxlen:
            time.sleep(max(0, self._sent[0] + self._seconds - time.monotonic()))
        self._sent.append(time.monotonic())


@dataclass(frozen=True)
class RequestOptions:
    """Holds the options for requesting one kind of file."""

    # Raises ValueError for an incomplete body. It is needed because a server need not send a Content-Length.
    check: Callable[[Path], object] | None = None
    max_size: int = MAX_FILE_SIZE
    # The waits between attempts double from one second.
    attempts: int = 4
    throttled: tuple[int, ...] = (429,)
    rate: RateLimit | None = None
    # Headers with credentials. They are never sent after a redirect.
    secret_headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Client:
    def __init__(self, address: FeedAddress, progress: Callable[[str, int, int | None], None]) -> None:
        self._address = address
        self._progress = progress
        transport = LocalFiles() if address.is_local else None
        try:
            self._http = httpx.Client(transport=transport, timeout=TIMEOUT, headers=_HEADERS)
        except (ImportError, ValueError, httpx.InvalidURL):
            # httpx's own message is left out, because it may hold the proxy's password.
            raise FeedError(
                "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY is unusable; a proxy must be HTTP(S)"
            ) from None

    def close(self) -> None:
        self._http.close()

    def save(
        self, url: httpx.URL, target: Path, terms: RequestOptions, conditions: Mapping[str, str] | None = None
    ) -> dict[str, str] | None:
        """Downloads the file to `target`, or returns None if `conditions` show that the file has not changed.

        Returns the headers for the next conditional request. The file's modification time is set to the server's
        Last-Modified, or to zero if the server gave none.
        """
        retrying = stamina.retry(on=_backoff, attempts=terms.attempts, timeout=None, wait_initial=1, wait_max=60)
        try:
            return retrying(self._attempt)(url, target, terms, conditions or {})
        except FeedError as error:
            target.unlink(missing_ok=True)
            raise type(error)(error.cause, f"{self._address.name(url)} from {self._address.place(url)}") from None

    def _attempt(
        self, url: httpx.URL, target: Path, terms: RequestOptions, conditions: Mapping[str, str]
    ) -> dict[str, str] | None:
        if terms.rate:
            terms.rate.wait()
        try:
            with self._open(url, terms, conditions) as response:
                if response.status_code == 304 and conditions:
                    return None
                self._check_status(response, terms)
                self._write(response, target, self._address.name(url), terms.max_size)
            if terms.check:
                terms.check(target)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TemporaryError(f"{type(error).__name__}: {self._address.quoted(error)}") from None
        except ValueError as error:
            raise TemporaryError(self._address.quoted(error)) from None
        modified = _seconds(response.headers.get("Last-Modified"))
        os.utime(target, (modified, modified))
        if tag := response.headers.get("ETag"):
            return {"If-None-Match": tag}
        # A file that was modified in this very second may change again under the same date, so its date is not used.
        settled = 0 < modified < _seconds(response.headers.get("Date"))
        return {"If-Modified-Since": response.headers["Last-Modified"]} if settled else {}

    @contextmanager
    def _open(self, url: httpx.URL, terms: RequestOptions, conditions: Mapping[str, str]) -> Iterator[httpx.Response]:
        secret_headers = terms.secret_headers
        for _ in range(MOST_REDIRECTS + 1):
            signed, login = self._address.signed(url)
            request = self._http.build_request("GET", signed, headers={**conditions, **login, **secret_headers})
            with closing(self._http.send(request, stream=True)) as response:
                if not response.has_redirect_location:
                    yield response
                    return
            url, secret_headers = self._address.redirected(url, response.headers["Location"]), {}
        raise FeedError(f"more than {MOST_REDIRECTS} redirects")

    def _check_status(self, response: httpx.Response, terms: RequestOptions) -> None:
        status = response.status_code
        if status == 200:
            return
        cause = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
        # NVD answers a bad key or parameter with 404, and gives the reason in this header.
        if message := response.headers.get("message"):
            cause += f" ({self._address.quoted(message)})"
        if status in (408, *terms.throttled) or status >= 500:
            wait = _retry_after(response.headers)
            if wait and wait > LONGEST_WAIT_SECONDS:
                raise ComeBackLaterError(f"{cause}; it asks us to come back in {wait:,.0f} s")
            raise TemporaryError(cause, wait=wait)
        raise {400: RefusedError, 403: RefusedError, 404: MissingError, 410: MissingError}.get(status, FeedError)(cause)

    def _write(self, response: httpx.Response, target: Path, name: str, max_size: int) -> None:
        length = int(response.headers.get("Content-Length", 0))
        deadline = time.monotonic() + LONGEST_DOWNLOAD_SECONDS
        with target.open("wb") as file:
            for chunk in response.iter_bytes():
                if max(length, file.tell() + len(chunk)) > max_size:
                    raise FileError(f"larger than the limit of {max_size // MIB:,} MiB")
                if time.monotonic() > deadline:
                    raise FeedError(f"still not whole after {LONGEST_DOWNLOAD_SECONDS // 3600} hours")
                file.write(chunk)
                self._progress(f"{name} (KiB)", response.num_bytes_downloaded >> 10, length >> 10 or None)


def _backoff(error: BaseException) -> bool | float:
    return isinstance(error, TemporaryError) and (error.wait or True)


def _retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("Retry-After", "")
    wait = float(value) if value.isdecimal() else _seconds(value) - (_seconds(headers.get("Date")) or time.time())
    return float(wait) if wait > 0 else None


def _seconds(http_date: str | None) -> int:
    parts = parsedate_tz(http_date)
    return mktime_tz(parts) if parts else 0
