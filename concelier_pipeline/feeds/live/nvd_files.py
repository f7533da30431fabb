"""Fetches NVD's year files and its file `modified`, and checks each against the hash in its `.meta` file."""

import gzip
import hashlib
import zlib
from contextlib import suppress
from pathlib import Path

import httpx

from concelier_pipeline.feeds.live.client import RequestOptions
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import ComeBackLaterError, FeedError, MissingError
from concelier_pipeline.model.problems import InputProblem
from concelier_pipeline.model.times import format_time, parse_time

# The first file also holds the CVEs of the years before it.
FIRST_CVE_YEAR, FIRST_YEAR = 1999, 2002
# If more year files than this are bad, the service is at fault and the fetch fails.
_MOST_BAD_FILES = 2


def folder_of_years(download: Download, folders: list[httpx.URL]) -> httpx.URL:
    for folder in folders[:-1]:
        with suppress(MissingError):
            _get_meta(download, folder, str(FIRST_YEAR))
            return folder
    if len(folders) > 1:
        _get_meta(download, folders[-1], str(FIRST_YEAR))
    return folders[-1]


def get_years(download: Download, files: httpx.URL, anyway: bool, must_exist: bool = False) -> list[str]:
    """Downloads the year files, and returns the times at which they were made. A bad file waits for the next fetch."""
    dates: list[str] = []
    faults: dict[int, FeedError] = {}
    for year in range(FIRST_YEAR, download.began.year + 1):
        try:
            dates.append(get_file(download, files, str(year), anyway))
        except FeedError as error:
            missing = isinstance(error, MissingError)
            # A year's file appears only with that year's first record, so it may be missing in January.
            if missing and (year, 1) == (download.began.year, download.began.month):
                dates.append(min(max(dates), parse_time(f"{year}-01-01")))
            elif (missing and must_exist) or len(faults) == _MOST_BAD_FILES or isinstance(error, ComeBackLaterError):
                raise
            else:
                faults[year] = error
    record_unfetched_years(download, faults)
    return dates


def get_owed_years(download: Download, folders: list[httpx.URL]) -> None:
    faults = {}
    for year in download.cursor.owed_years:
        try:
            get_file(download, folder_of_years(download, folders), str(year), anyway=True)
        except FeedError as error:
            faults[year] = error
    record_unfetched_years(download, faults)


def record_unfetched_years(download: Download, faults: dict[int, FeedError]) -> None:
    """Records these years, and no others, as unfetched, so that the next fetch asks for their files again."""
    download.unfetched = [
        InputProblem("unfetched", error.cause, _name(str(year)), records=_records_of(year))
        for year, error in faults.items()
    ]
    download.advance(owed_years=tuple(faults))


def _records_of(year: int) -> tuple[str, ...]:
    return tuple(f"CVE-{held}-*" for held in range(FIRST_CVE_YEAR if year == FIRST_YEAR else year, year + 1))


def get_file(download: Download, files: httpx.URL, name: str, anyway: bool) -> str:
    """Downloads one file, and returns the time at which NVD made it."""
    made, digest = _get_meta(download, files, name)

    def check(path: Path) -> None:
        # The file may have been replaced since its `.meta` was read.
        if (found := _hash(path)) != digest and found != _get_meta(download, files, name)[1]:
            raise ValueError("its SHA-256 is not the one in its .meta file")

    download.get_if_changed(files.join(_name(name)), RequestOptions(check), anyway)
    return min(made, format_time(download.began))


def _name(name: str) -> str:
    return f"nvdcve-2.0-{name}.json.gz"


def _get_meta(download: Download, files: httpx.URL, name: str) -> tuple[str, str]:
    return _meta(download.save(files.join(f"nvdcve-2.0-{name}.meta"), RequestOptions(_meta)))


def _meta(path: Path) -> tuple[str, str]:
    values = dict(line.strip().partition(":")[::2] for line in path.read_text("utf-8-sig").splitlines())
    if not {"lastModifiedDate", "sha256"} <= values.keys():
        raise ValueError("`lastModifiedDate` or `sha256` is missing")
    return parse_time(values["lastModifiedDate"]), values["sha256"].lower()


def _hash(path: Path) -> str:
    """Returns the SHA-256 of the unpacked JSON, as `.meta` gives it. A server may already have unpacked the file."""
    with path.open("rb") as file:
        content = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            return hashlib.file_digest(content, "sha256").hexdigest()
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError("not a whole gzip file") from None
