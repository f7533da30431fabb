"""Tells how much a dispute between two records of one package matters to the package's users."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from concelier_pipeline.linking.ranges.disputed_versions import disputed_versions, release_after
from concelier_pipeline.linking.ranges.sides import ClaimedRanges, RangeSides
from concelier_pipeline.model.linkset import Caveat
from concelier_pipeline.packages.ranges.statements import fixed_versions, merged, named_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import AFFECTED, UNAFFECTED, Timeline
from concelier_pipeline.packages.versions.schemes import scheme_of, sort_key

# Weighing a version reads all the records. Releases come first, so later versions rarely change the result.
_MOST_WEIGHED = 50
_NUMBERS = re.compile(r"v?([0-9]+(?:[._-][0-9]+)*)")


class Weight(NamedTuple):
    # True if one side names a release as the fix, and the other side calls that release affected.
    is_about_a_fix: bool
    # The reason why the dispute may matter to nobody.
    caveat: Caveat | None = None


def weight_of(sides: RangeSides) -> Weight:
    """Returns the weight of the most useful disputed version that has no caveat, or else that of the first one."""
    scheme, caveats = scheme_of(sides.key), []
    for placed, version in islice(_disputed(sides), _MOST_WEIGHED):
        if not (caveat := _caveat(placed, version)):
            return Weight(release_after(scheme, version) is None and _names_fix(scheme, placed.unaffected, version))
        caveats.append(caveat)
    return Weight(False, caveats[0])


def _disputed(sides: RangeSides) -> Iterator[tuple[RangeSides, str]]:
    """Yields each disputed version with its sides, the most useful first. The first one is enough for most disputes."""
    yield sides, sides.version
    scheme, records = scheme_of(sides.key), (*sides.affected, *sides.unaffected)
    lines = [_timeline(scheme, sides.affected), _timeline(scheme, sides.unaffected)]
    swapped = sides._replace(affected=sides.unaffected, unaffected=sides.affected)
    for version in disputed_versions(sides.key, lines, [entry for record in records for entry in record.entries]):
        yield sides if lines[0].at(sort_key(scheme, version)) == AFFECTED else swapped, version


def _timeline(scheme: str, records: Iterable[ClaimedRanges]) -> Timeline:
    return merged([timeline_of(scheme, record.entries) for record in records])


def _caveat(sides: RangeSides, version: str) -> Caveat | None:
    scheme = scheme_of(sides.key)
    if any(_are_two_spellings(version, bound) for bound in _bounds((*sides.affected, *sides.unaffected))):
        return "spelling"
    if all(_names_fix(scheme, [record], version) for record in sides.affected):
        return "own-fix"
    if (release := release_after(scheme, version)) is not None:
        is_release_disputed = (
            _timeline(scheme, sides.affected).at(release) == AFFECTED
            and _timeline(scheme, sides.unaffected).at(release) == UNAFFECTED
        )
        if not is_release_disputed:
            return "pre-release"
    named = (named for record in sides.unaffected for _, named in named_versions(record.entries))
    starts_at_zero = any(not interval.start for r in sides.unaffected for e in r.entries for interval in e.intervals)
    # A record whose range starts at version 8 calls version 7 unaffected, but may only mean that it does not cover 7.
    return None if starts_at_zero or any(_major(other) <= _major(version) for other in named) else "older-major"


def _bounds(records: Iterable[ClaimedRanges]) -> set[str]:
    intervals = (part for record in records for entry in record.entries for part in entry.intervals)
    return {bound for part in intervals if part.order != "commit" for bound in (part.start, part.end) if bound}


def _names_fix(scheme: str, records: Iterable[ClaimedRanges], version: str) -> bool:
    key = sort_key(scheme, version)
    return any(sort_key(scheme, fix) == key for record in records for fix in fixed_versions(record.entries))


def _are_two_spellings(version: str, other: str) -> bool:
    """Tells whether two versions have the same numbers with other punctuation, as `0.4.4.3` and `0.4.4-3-alpha1` do."""
    numbers, other_numbers = _NUMBERS.match(version), _NUMBERS.match(other)
    if not (numbers and other_numbers) or numbers[1] == other_numbers[1]:
        return False
    return re.split(r"[._-]", numbers[1]) == re.split(r"[._-]", other_numbers[1])


def _major(version: str) -> int:
    return int(found[0]) if (found := re.search(r"[0-9]{1,9}", version)) else 0
