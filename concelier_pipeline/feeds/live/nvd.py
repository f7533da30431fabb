"""NVD: its year files at first, then the API for what has changed since."""

import gzip
import hashlib
import zlib
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import httpx

from concelier_pipeline.feeds.live.client import Terms
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import MissingError
from concelier_pipeline.feeds.live.nvd_api import Api
from concelier_pipeline.model.times import format_time, parse_time

API_PATH, FILES_PATH = "rest/json/cves/2.0", "feeds/json/cve/2.0/"
API = f"https://services.nvd.nist.gov/{API_PATH}"
FILES = f"https://nvd.nist.gov/{FILES_PATH}"
FIRST_YEAR = 2002
# A change of status does not move a record's date, so no window shows it.
BASELINE_EVERY_DAYS = 30
# The file `modified` holds about eight days.
_MODIFIED_SPAN = timedelta(days=7)


def default_base(_: str) -> str:
    return API


def endpoints(base: httpx.URL) -> tuple[httpx.URL | None, httpx.URL | None]:
    """The folder of year files and the API. A mirror may be either, or have both under NVD's own paths."""
    text = str(base).rstrip("/")
    if text == API:
        return httpx.URL(FILES), httpx.URL(API)
    if text.endswith("/cves/2.0"):
        return None, httpx.URL(text)
    if text.endswith("/cve/2.0"):
        return httpx.URL(f"{text}/"), None
    return httpx.URL(f"{text}/{FILES_PATH}"), httpx.URL(f"{text}/{API_PATH}")


def fetch(download: Download) -> None:
    files, api = endpoints(download.address.url)
    whole = download.forced or download.days_since_baseline() >= (1 if download.held else BASELINE_EVERY_DAYS)
    if api:
        if whole:
            _get_baseline(download, files, api)
        reached = Api(download, api).get_changes()
    elif files:
        reached = _get_file(download, files, "modified")
        oldest_covered = format_time(datetime.fromisoformat(reached) - _MODIFIED_SPAN)
        if whole := whole or download.cursor.through < oldest_covered:
            _get_years(download, files)
        download.advance(through=reached)
    current = download.reaches(reached)
    if whole:
        download.claim_snapshot(current)
    download.advance()


def _get_baseline(download: Download, files: httpx.URL | None, api: httpx.URL) -> None:
    if files:
        try:
            _get_years(download, files)
        except MissingError:
            # The API has all of it too, only slower.
            download.warnings.append("a year file is missing, so everything is read through the API")
        else:
            return
    Api(download, api).get_everything()


def _get_years(download: Download, files: httpx.URL) -> None:
    dates = [_get_file(download, files, str(year)) for year in range(FIRST_YEAR, download.began.year)]
    try:
        dates.append(_get_file(download, files, str(download.began.year)))
    except MissingError:
        # A year's file appears with its first record.
        if download.began.month > 1:
            raise
        dates.append(parse_time(f"{download.began.year}-01-01"))
    download.advance(baseline=format_time(download.began), through=min(dates))


def _get_file(download: Download, files: httpx.URL, name: str) -> str:
    """Gives the time at which it was made."""
    made, digest = _meta(download.save(files.join(f"nvdcve-2.0-{name}.meta"), Terms(_meta)))
    download.get(files.join(f"nvdcve-2.0-{name}.json.gz"), Terms(partial(_check_hash, digest)))
    return min(made, format_time(download.began))


def _meta(path: Path) -> tuple[str, str]:
    values = dict(line.strip().partition(":")[::2] for line in path.read_text("utf-8-sig").splitlines())
    if not {"lastModifiedDate", "sha256"} <= values.keys():
        raise ValueError("`lastModifiedDate` or `sha256` is missing")
    return parse_time(values["lastModifiedDate"]), values["sha256"].lower()


def _check_hash(expected: str, path: Path) -> None:
    """The hash is that of the JSON. A server may have unpacked it for us."""
    with path.open("rb") as file:
        try:
            found = hashlib.file_digest(
                gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, "sha256"
            )
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError("not a whole gzip file") from None
    if found.hexdigest() != expected:
        raise ValueError("its SHA-256 is not the one in its .meta file")
