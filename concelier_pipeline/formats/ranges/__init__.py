"""Turns each format's ranges into typed intervals. No code after the readers interprets a range."""

from msgspec.structs import replace

from concelier_pipeline.formats.ranges.cpe import cpe_interval
from concelier_pipeline.formats.ranges.cve5 import cve_intervals, doubt_missing_starts
from concelier_pipeline.formats.ranges.go import CUSTOM_RANGE, with_custom_ranges
from concelier_pipeline.formats.ranges.osv import osv_intervals
from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.packages.ranges.text_ranges import text_intervals
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, scheme_of


def with_intervals(entry: Affected) -> Affected:
    """Returns the entry with the intervals of its ranges. A reader calls this once the entry has its package."""
    if not entry.ranges:
        return entry
    scheme = scheme_of(entry.key) if entry.key else CPE_SCHEME
    intervals: list[Interval] = []
    for number, stated in enumerate(entry.ranges):
        # A range that holds no version gets an empty interval, so that it does not look like an unread range.
        read = _intervals_of(scheme, entry, stated) or [Interval("0", "0", names_fix=False)]
        read = [replace(interval, range_number=number) for interval in read] if number else read
        if stated.type == CUSTOM_RANGE:
            intervals = with_custom_ranges(intervals, read)
        else:
            intervals += read
    if len(intervals) > 1 and entry.ranges[0].type == "CVE5":
        intervals = doubt_missing_starts(scheme, intervals)
    return replace(entry, intervals=tuple(intervals))


def _intervals_of(scheme: str, entry: Affected, stated: Range) -> list[Interval]:
    if stated.type == "CVE5":
        return cve_intervals(scheme, stated)
    if stated.type == "CPE":
        return [cpe_interval(stated.events[0])]
    if stated.type in ("CSAF", "VERS"):
        # A product that is "not affected" from some version on is not fixed there: it never had the flaw.
        names_fix = entry.status != "unaffected"
        read = text_intervals(scheme, stated.events[0]["range"])
        return [replace(part, status=entry.status, names_fix=part.names_fix and names_fix) for part in read]
    return osv_intervals(scheme, stated, entry.last_known_affected)
