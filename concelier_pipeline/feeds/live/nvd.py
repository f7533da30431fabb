"""Fetches NVD: first its year files, and then, through the API, whatever has changed since."""

import re
from datetime import datetime, timedelta

import httpx
from msgspec.structs import replace

from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.feeds.live.errors import ComeBackLaterError, FeedError, MissingError, TemporaryError
from concelier_pipeline.feeds.live.nvd_api import Api
from concelier_pipeline.feeds.live.nvd_files import (
    folder_of_years,
    get_file,
    get_owed_years,
    get_years,
    record_unfetched_years,
)
from concelier_pipeline.model.coverage import MirrorCoverage
from concelier_pipeline.model.times import format_time

API_PATH, FILES_PATH = "rest/json/cves/2.0", "feeds/json/cve/2.0/"
API = f"https://services.nvd.nist.gov/{API_PATH}"
FILES = f"https://nvd.nist.gov/{FILES_PATH}"
# A change of status does not move a record's date, so the API's date windows miss it. Only a whole read shows it.
BASELINE_EVERY_DAYS = 30
# The file `modified` holds the changes of about eight days.
_MODIFIED_SPAN = timedelta(days=7)
# NVD makes the file `modified` every two hours. A copy that is older than this cannot replace the API.
_MODIFIED_AGE = timedelta(days=1)
# The API's parameters that leave records out. Any other parameter in a base URL may be a mirror's credential.
_FILTER = re.compile(
    r"(cpe|cve|cvss|cwe|has|keyword|version|vuln)\w+|\w+(Start|End)Date|isVulnerable|sourceIdentifier|virtualMatchString",
    re.IGNORECASE,
)


def default_base(_: str) -> str:
    return API


def endpoints(base: httpx.URL) -> tuple[list[httpx.URL], httpx.URL | None]:
    """Returns the folders that may hold the year files, and the URL at which the API may be."""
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
    if filtered := any(map(_FILTER.fullmatch, download.address.parameter_names)):
        download.mirror = MirrorCoverage()
        download.warnings.append("its address asks for only some records, so it does not cover CPEs")
    whole = whole or (download.cursor.filtered and not filtered)
    if filtered:
        download.cursor = replace(download.cursor, filtered=True)
    api, no_api = Api(download, url) if url else None, ""
    # If the base URL names neither the files nor the API, the mirror may lack either of them.
    if api and len(folders) > 1:
        try:
            api.probe()
        except MissingError as error:
            api, no_api = None, f"; {error}"
    if download.cursor.owed_years and not whole:
        get_owed_years(download, folders)
    if api:
        whole = whole and _get_baseline(download, folders, api)
        try:
            reached = api.get_changes()
        except (TemporaryError, ComeBackLaterError) as error:
            reached = _get_files_instead(download, folders, whole, error)
    else:
        try:
            files = folder_of_years(download, folders)
        except MissingError as error:
            raise FeedError(f"{error}{no_api}") from None
        reached, whole = _get_files_alone(download, files, whole)
    current = download.reaches(reached)
    if whole:
        download.claim_snapshot(current)
    download.advance(filtered=filtered)


def _get_baseline(download: Download, folders: list[httpx.URL], api: Api) -> bool:
    """Reads the whole feed. Returns False if the read stopped part way, and so is not a snapshot."""
    if folders:
        try:
            dates = get_years(download, folder_of_years(download, folders), anyway=True, must_exist=True)
        except FeedError as error:
            # The API has all the records too, but is slower.
            download.warnings.append(f"the year files cannot be had, so everything is read through the API ({error})")
        else:
            download.advance(baseline=format_time(download.began), through=min(dates))
            return True
    whole = api.get_everything()
    record_unfetched_years(download, {})
    return whole


def _get_files_instead(download: Download, folders: list[httpx.URL], have_years: bool, fault: FeedError) -> str:
    """Reads the changes from NVD's files after the API has failed, and returns the time that has been reached.

    Raises the API's error if the files cannot make up for the API.
    """
    if not folders:
        raise fault
    try:
        files = folder_of_years(download, folders)
        reached = get_file(download, files, "modified", anyway=True)
        if reached < format_time(download.began - _MODIFIED_AGE):
            raise fault
        if not have_years and _leaves_gap(download, reached):
            get_years(download, files, anyway=True)
    except FeedError:
        raise fault from None
    download.warnings.append(f"the API failed, so changes were read from the files ({fault})")
    download.advance(through=max(download.cursor.through, reached))
    return reached


def _get_files_alone(download: Download, files: httpx.URL, whole: bool) -> tuple[str, bool]:
    """Reads a feed that has no API. Returns the time that has been reached, and whether the whole feed was read."""
    try:
        reached = get_file(download, files, "modified", anyway=True)
    except MissingError:
        dates = get_years(download, files, anyway=whole)
        reached, through = max(dates), min(dates)
    else:
        through = reached
        if whole := whole or _leaves_gap(download, reached):
            get_years(download, files, anyway=True)
    download.advance(baseline=format_time(download.began) if whole else download.cursor.baseline, through=through)
    return reached, whole


def _leaves_gap(download: Download, modified_made: str) -> bool:
    return download.cursor.through < format_time(datetime.fromisoformat(modified_made) - _MODIFIED_SPAN)
