"""NVD: its year files at first, then the API for what has changed since."""

import gzip
import hashlib
import zlib
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import httpx

from concelier_pipeline.feeds.live.client import Terms
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import FeedError, MissingError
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


def endpoints(base: httpx.URL) -> tuple[list[httpx.URL], httpx.URL | None]:
    """Where the year files and the API may be."""
    text = str(base).rstrip("/")
    if text == API:
        return [httpx.URL(FILES)], httpx.URL(API)
    if text.endswith("/cves/2.0"):
        return [], httpx.URL(text)
    if text.endswith("/cve/2.0"):
        return [httpx.URL(f"{text}/")], None
    return [httpx.URL(f"{text}/{FILES_PATH}"), httpx.URL(f"{text}/")], httpx.URL(f"{text}/{API_PATH}")


def fetch(download: Download) -> None:
    folders, url = endpoints(download.address.url)
    whole = download.forced or download.days_since_baseline() >= (1 if download.held else BASELINE_EVERY_DAYS)
    api, no_api = Api(download, url) if url else None, ""
    # A base that names neither the files nor the API may lack either.
    if api and len(folders) > 1:
        try:
            api.probe()
        except MissingError as error:
            api, no_api = None, f"; {error}"
    if api:
        if whole:
            _get_baseline(download, folders, api)
        reached = api.get_changes()
    else:
        try:
            files = _folder_of_years(download, folders)
        except MissingError as error:
            raise FeedError(f"{error}{no_api}") from None
        reached, whole = _get_files_alone(download, files, whole)
    current = download.reaches(reached)
    if whole:
        download.claim_snapshot(current)
    download.advance()


def _folder_of_years(download: Download, folders: list[httpx.URL]) -> httpx.URL:
    for folder in folders[:-1]:
        with suppress(MissingError):
            _get_meta(download, folder, str(FIRST_YEAR))
            return folder
    if len(folders) > 1:
        _get_meta(download, folders[-1], str(FIRST_YEAR))
    return folders[-1]


def _get_baseline(download: Download, folders: list[httpx.URL], api: Api) -> None:
    if folders:
        try:
            dates = _get_years(download, _folder_of_years(download, folders), anyway=True)
        except MissingError as error:
            # The API has all of it too, only slower.
            download.warnings.append(f"a year file is missing, so everything is read through the API ({error})")
        else:
            download.advance(baseline=format_time(download.began), through=min(dates))
            return
    api.get_everything()


def _get_files_alone(download: Download, files: httpx.URL, whole: bool) -> tuple[str, bool]:
    """Gives the time that has been reached, and whether all of the feed was read."""
    try:
        reached = _get_file(download, files, "modified", anyway=True)
    except MissingError:
        dates = _get_years(download, files, anyway=whole)
        reached, through = max(dates), min(dates)
    else:
        through = reached
        if whole := whole or download.cursor.through < format_time(datetime.fromisoformat(reached) - _MODIFIED_SPAN):
            _get_years(download, files, anyway=True)
    download.advance(baseline=format_time(download.began) if whole else download.cursor.baseline, through=through)
    return reached, whole


def _get_years(download: Download, files: httpx.URL, anyway: bool) -> list[str]:
    dates = [_get_file(download, files, str(year), anyway) for year in range(FIRST_YEAR, download.began.year)]
    try:
        dates.append(_get_file(download, files, str(download.began.year), anyway))
    except MissingError:
        # A year's file appears with its first record.
        if download.began.month > 1:
            raise
        dates.append(min(max(dates), parse_time(f"{download.began.year}-01-01")))
    return dates


def _get_file(download: Download, files: httpx.URL, name: str, anyway: bool) -> str:
    """Gives the time at which it was made."""
    made, digest = _get_meta(download, files, name)
    download.get_if_changed(files.join(f"nvdcve-2.0-{name}.json.gz"), Terms(partial(_check_hash, digest)), anyway)
    return min(made, format_time(download.began))


def _get_meta(download: Download, files: httpx.URL, name: str) -> tuple[str, str]:
    return _meta(download.save(files.join(f"nvdcve-2.0-{name}.meta"), Terms(_meta)))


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
