"""The CVE List's releases: a midnight baseline, a delta for each day since, and the hourly delta of the last day.

Releases are named by the clock, so they are found without GitHub's API and its quota, and on a plain mirror too.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from concelier_pipeline.feeds.live.download import ARCHIVE, Download
from concelier_pipeline.feeds.live.errors import FeedError, MissingError
from concelier_pipeline.model.times import format_time

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
# Deltas sometimes leave records out.
BASELINE_EVERY = 7 * _DAY
LOOK_BACK = 7 * _DAY


def default_base(_: str) -> str:
    return "https://github.com/CVEProject/cvelistV5/releases/download/"


def fetch(download: Download) -> None:
    cursor = download.cursor
    now = download.began.replace(minute=0, second=0, microsecond=0)
    latest = _get_latest(download, _hourly_delta, now, now - LOOK_BACK)
    if not latest:
        raise FeedError(f"found no release from the last {LOOK_BACK.days} days")
    today = _midnight(latest)
    current = download.reaches(format_time(latest))
    if cursor.baseline and not download.forced:
        last = datetime.fromisoformat(cursor.baseline)
        through = datetime.fromisoformat(cursor.through)
        due = last + (_DAY if download.held else BASELINE_EVERY)
        if not (baseline := _get_latest(download, _baseline, latest, due)):
            through = _get_days(download, through, today)
            # Yesterday's delta comes out some time after midnight. An older one that is missing will stay so.
            if through >= today - _DAY:
                download.advance(through=format_time(through))
                return
            baseline = _get_baseline(download, latest, through + _DAY)
    else:
        baseline = _get_baseline(download, latest, latest - LOOK_BACK)
    start = _midnight(baseline)
    through = _get_days(download, start, today)
    # A record read since the baseline's midnight might be one that today's delta leaves out.
    if through == today and (cursor.newest <= format_time(start) or download.held):
        download.claim_snapshot(current)
    download.advance(baseline=format_time(start), through=format_time(through))


def _get_baseline(download: Download, latest: datetime, earliest: datetime) -> datetime:
    if found := _get_latest(download, _baseline, latest, earliest):
        return found
    raise FeedError(f"found no baseline since {earliest:%Y-%m-%d}")


def _get_days(download: Download, start: datetime, end: datetime) -> datetime:
    """Adds each day's changes. Gives the midnight up to which no day's closing delta is missing."""
    through = end
    for day in (start + number * _DAY for number in range((end - start).days)):
        try:
            download.get(download.address.file(_closing_delta(day)), ARCHIVE)
        except MissingError:
            through = min(through, day)
            _get_latest(download, _hourly_delta, day + 23 * _HOUR, day)
    return max(start, through)


def _get_latest(
    download: Download, path: Callable[[datetime], str], hour: datetime, earliest: datetime
) -> datetime | None:
    """Some hours have no release, and some releases lack a file."""
    while hour >= earliest:
        with suppress(MissingError):
            download.get(download.address.file(path(hour)), ARCHIVE)
            return hour
        hour -= _HOUR
    return None


def _baseline(hour: datetime) -> str:
    return f"cve_{hour:%Y-%m-%d_%H}00Z/{hour:%Y-%m-%d}_all_CVEs_at_midnight.zip.zip"


def _hourly_delta(hour: datetime) -> str:
    return f"cve_{hour:%Y-%m-%d_%H}00Z/{hour:%Y-%m-%d}_delta_CVEs_at_{hour:%H}00Z.zip"


def _closing_delta(day: datetime) -> str:
    return f"cve_{day:%Y-%m-%d}_at_end_of_day/{day:%Y-%m-%d}_delta_CVEs_at_end_of_day.zip"


def _midnight(hour: datetime) -> datetime:
    return hour.replace(hour=0)
