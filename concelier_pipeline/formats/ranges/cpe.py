"""Reads the version bounds of a CPE match, in NVD's `configurations` or CVE 5's `cpeApplicability`."""

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.packages.versions.cpe_versions import split_update, version_order

_STARTS = ("versionStartIncluding", "versionStartExcluding")
_ENDS = ("versionEndIncluding", "versionEndExcluding")
BOUNDS = (*_STARTS, *_ENDS)


def cpe_interval(bounds: dict[str, str]) -> Interval:
    """Returns the interval of these bounds. If a bound is given as both inclusive and exclusive, inclusive wins."""
    start_word = next((word for word in _STARTS if word in bounds), None)
    end_word = next((word for word in _ENDS if word in bounds), None)
    start, end = bounds.get(start_word or ""), bounds.get(end_word or "")
    includes_start = start_word != "versionStartExcluding"
    if start and end and _is_prerelease_of(end, start):
        # "From 2.3, below 2.3b4" means the earlier pre-releases of 2.3.
        start, includes_start = f"{start}dev", True
    return Interval(
        start, end, start_word, end_word, includes_end=end_word == "versionEndIncluding", includes_start=includes_start
    )


def _is_prerelease_of(version: str, release: str) -> bool:
    numbers, update = split_update(version)
    if not update or version_order(numbers) != (released := version_order(release)):
        return False
    return (version_order(version) or ()) < (released or ())
