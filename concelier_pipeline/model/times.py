"""Formats and parses times.

A time is UTC text of a fixed width, such as `2025-11-20T00:00:00.000000Z`, so that text order is time order.
"""

import re
from datetime import UTC, date, datetime, timedelta

_WHOLE_SECONDS = re.compile(r"\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\dZ")


def format_time(moment: datetime) -> str:
    """Returns the time as text in our format. A time without a zone is taken to be UTC."""
    if moment.utcoffset():
        moment = moment.astimezone(UTC)
    return moment.isoformat("T", "microseconds")[:26] + "Z"


def parse_time(text: str) -> str:
    """Converts any ISO 8601 date or time to our format. Raises ValueError for any other text."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        # Nearly all records write their times in this one way, and formatting a time takes far longer than parsing it.
        return f"{text[:-1]}.000000Z" if _WHOLE_SECONDS.fullmatch(text) else format_time(moment)
    except OverflowError as error:
        raise ValueError(f"{text!r} is out of range") from error


def now() -> str:
    """Returns the current time, cut to the millisecond because a BSON date holds no more."""
    moment = datetime.now(UTC)
    return format_time(moment.replace(microsecond=moment.microsecond // 1000 * 1000))


def calendar_days(start: str, end: str) -> int:
    """Returns the number of days from the UTC date of `start` to that of `end`. It is 0 within one day."""
    return (date.fromisoformat(end[:10]) - date.fromisoformat(start[:10])).days


# The errors from wrong time zones and clocks stay well below this margin.
_FAR_AHEAD = timedelta(days=2)


def latest_sane_date(arrived_at: str) -> str:
    """Returns the latest date that a record can plausibly have, given when it arrived. A later date is a mistake."""
    return format_time(datetime.fromisoformat(arrived_at) + _FAR_AHEAD)
