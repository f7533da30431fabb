"""Reads the `custom_ranges` of Go's database, which hold the versions that Go's module proxy does not know."""

from msgspec.structs import replace

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.packages.versions.schemes import SortKey, sort_key

CUSTOM_RANGE = "GO_CUSTOM"


def with_custom_ranges(standard: list[Interval], custom: list[Interval]) -> list[Interval]:
    """Completes the standard range with the custom one.

    Go's database moves each bound that is no module version to the custom range, so that neither range is whole.
    If the standard range has no fix, the custom range supplies it: `introduced 0` beside `0.5 to 0.7.22` is affected
    below 0.7.22. The versions below 0.5 stay affected, because a pseudo-version such as v0.0.0-2024… sorts there
    whichever release it follows. If the standard range has a fix, only the custom intervals above it are added.
    """
    bounds = [bound for interval in (*standard, *custom) for bound in (interval.start, interval.end) if bound]
    is_readable = not any(interval.doubt for interval in (*standard, *custom))
    if not (standard and is_readable) or any(sort_key("golang", bound) is None for bound in bounds):
        return standard
    *earlier, last = standard
    if last.end is not None:
        above = (interval for interval in custom if interval.start and _key(interval.start) >= _key(last.end))
        return [*standard, *(interval for interval in above if interval.end)]
    ending_later = [part for part in custom if not (part.end and last.start) or _key(part.end) > _key(last.start)]
    if not ending_later:
        return standard
    first, *later = ending_later
    return [*earlier, replace(first, start=last.start), *later]


def _key(version: str) -> SortKey:
    return sort_key("golang", version)
