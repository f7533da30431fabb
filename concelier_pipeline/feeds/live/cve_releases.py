"""Finds the CVE List's releases. They are named by date and hour, so no API is needed and a plain mirror works."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from concelier_pipeline.feeds.live.download import ARCHIVE, Download
from concelier_pipeline.feeds.live.errors import FeedError, MissingError, RefusedError
from concelier_pipeline.feeds.live.local import local_path

_HOUR, DAY = timedelta(hours=1), timedelta(days=1)
_TAG = "cve_%Y-%m-%d_%H00Z"


class Releases:
    """Finds releases by date and hour. Some hours have no release, and some releases lack a file.

    Each `get_` method adds the file that it finds to the download.
    """

    def __init__(self, download: Download, look_back: timedelta) -> None:
        self._download = download
        self._refusal = ""
        self._today = midnight(download.began)
        # A local folder can be listed, so releases of any age are found. A server has to be asked for each hour.
        self._hours = _hours_in_folder(download) if download.address.is_local else None
        self.earliest = midnight(min([self._today - look_back, *(self._hours or ())]))
        self._closed: set[datetime] = set()

    def get_newest(self) -> tuple[datetime, datetime | None]:
        """Adds the newest release, and returns the time that the release reaches.

        The second value is the release's midnight if it is a baseline that has not been read before, or else None.
        """
        for day in _days(self._today, self.earliest):
            if day < self._today and self.get_closing_delta(day):
                return day + DAY, None
            if hour := self.get_hourly_delta(day):
                return hour, None
            for hour in self._hours_of(day):
                if (changed := self._get(_baseline(hour), anyway=False)) is not None:
                    return day, day if changed else None
        raise self.none_found(f"release, such as {_baseline(self._today)},", self.earliest)

    def get_baseline(self, latest: datetime, earliest: datetime) -> datetime | None:
        return next((day for day in _days(latest, earliest) if self._get_last_of(day, _baseline)), None)

    def get_hourly_delta(self, day: datetime) -> datetime | None:
        return self._get_last_of(day, _hourly_delta)

    def get_closing_delta(self, day: datetime) -> bool:
        if day not in self._closed and self._get(_closing_delta(day)):
            self._closed.add(day)
        return day in self._closed

    def none_found(self, what: str, since: datetime) -> FeedError:
        return FeedError(f"found no {what} since {since:%Y-%m-%d}{self._refusal}")

    def _get_last_of(self, day: datetime, path: Callable[[datetime], str]) -> datetime | None:
        return next((hour for hour in self._hours_of(day) if self._get(path(hour))), None)

    def _hours_of(self, day: datetime) -> list[datetime]:
        hours = (day + number * _HOUR for number in reversed(range(24)))
        return [hour for hour in hours if hour <= self._download.began and (self._hours is None or hour in self._hours)]

    def _get(self, path: str, anyway: bool = True) -> bool | None:
        """Returns True if the file was added, False if it has not changed, and None if the server lacks it."""
        download = self._download
        url = download.address.file(path)
        try:
            # Only a baseline is large enough to be worth a conditional request.
            is_baseline = path.endswith(".zip.zip")
            return bool(download.get_if_changed(url, ARCHIVE, anyway) if is_baseline else download.get(url, ARCHIVE))
        except RefusedError as error:
            self._refusal = f"; {download.address.place(url)} answered {error.cause}"
        except MissingError:
            pass
        return None


def midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def _days(latest: datetime, earliest: datetime) -> list[datetime]:
    return [latest - number * DAY for number in range((latest - earliest).days + 1)]


def _hours_in_folder(download: Download) -> set[datetime]:
    hours = set()
    for path in local_path(download.address.folder).glob("cve_*"):
        with suppress(ValueError):
            hours.add(datetime.strptime(path.name, _TAG).replace(tzinfo=UTC))
    return hours


def _baseline(hour: datetime) -> str:
    return f"{hour:{_TAG}}/{hour:%Y-%m-%d}_all_CVEs_at_midnight.zip.zip"


def _hourly_delta(hour: datetime) -> str:
    return f"{hour:{_TAG}}/{hour:%Y-%m-%d}_delta_CVEs_at_{hour:%H}00Z.zip"


def _closing_delta(day: datetime) -> str:
    return f"cve_{day:%Y-%m-%d}_at_end_of_day/{day:%Y-%m-%d}_delta_CVEs_at_end_of_day.zip"
