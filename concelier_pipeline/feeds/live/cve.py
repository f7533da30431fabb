"""Fetches the CVE List's releases: a midnight baseline, a delta for each day since, and the latest hourly delta."""

from datetime import datetime

from concelier_pipeline.feeds.live.cve_releases import DAY, Releases, midnight
from concelier_pipeline.feeds.live.download import Download
from concelier_pipeline.model.times import format_time

# If the official service has had no release for this long, it has moved or stopped. A mirror may be older.
_RECENT = 7 * DAY
MIRROR_LOOK_BACK = 45 * DAY


def default_base(_: str) -> str:
    return "https://github.com/CVEProject/cvelistV5/releases/download/"


def fetch(download: Download) -> None:
    cursor = download.cursor
    is_mirror = download.address.folder != default_base("")
    releases = Releases(download, MIRROR_LOOK_BACK if is_mirror else _RECENT)
    latest, start = releases.get_newest()
    if latest < download.began - _RECENT:
        download.warnings.append(f"its newest release is from {latest:%Y-%m-%d}")
    today = midnight(latest)
    current = download.reaches(format_time(latest))
    if not start and cursor.baseline and not download.forced:
        # Deltas sometimes leave records out, so each day's baseline is read if there is one.
        due = datetime.fromisoformat(cursor.baseline) + DAY
        if not (start := releases.get_baseline(today, due)):
            through = _get_days(releases, datetime.fromisoformat(cursor.through), today)
            # Yesterday's delta comes out some time after midnight, so it may still appear. An older delta will not.
            if through >= today - DAY:
                download.advance(through=format_time(through))
                return
            if not (start := releases.get_baseline(today, through + DAY)):
                raise releases.none_found(f"delta for {through:%Y-%m-%d}, and no baseline", through + DAY)
    if not (start := start or releases.get_baseline(today, releases.earliest)):
        raise releases.none_found("baseline", releases.earliest)
    through = _get_days(releases, start, today)
    if through < today - DAY:
        download.warnings.append(f"it has no closing delta for {through:%Y-%m-%d}, so changes are missing")
    # Today's delta may leave out a record that was read after the baseline's midnight, and a snapshot would remove it.
    if through == today and (cursor.newest <= format_time(start) or download.held):
        download.claim_snapshot(current)
    download.advance(baseline=format_time(start), through=format_time(through))


def _get_days(releases: Releases, start: datetime, end: datetime) -> datetime:
    """Adds each day's changes. Returns the midnight up to which no day's closing delta is missing."""
    through = end
    for day in (start + number * DAY for number in range((end - start).days)):
        if not releases.get_closing_delta(day):
            through = min(through, day)
            releases.get_hourly_delta(day)
    return max(start, through)
