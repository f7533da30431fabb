"""Finds where a product and the package that it is paired with disagree on a fixed version.

A product's versions are given with less care than a package's: often with no start, or for one branch alone. So a
version counts as disputed only if one side names it as a fix, and the other side calls it affected.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from concelier_pipeline.linking.ranges.products import Product
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.statements import fixed_versions, merged, named_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import (
    AFFECTED,
    AFTER,
    AT,
    PAST_FIX,
    UNAFFECTED,
    Says,
    Timeline,
    VersionState,
)
from concelier_pipeline.packages.versions.schemes import fits_go_module, in_order, scheme_of, sort_key

_NUMBERS = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9})*)")
_GO_COMMIT = re.compile(r"[0-9]{14}-[0-9a-f]{12}")


def disputed_fixes(
    package_key: str, product: Product, by_source: Sequence[Sequence[Sequence[Affected]]], foreign_fixes: set[str]
) -> list[tuple[str, bool]]:
    """Returns each side's newest disputed fix, with True if the product names that fix and False if the package does.

    `by_source` has the package's entries, grouped by source and then by record. `foreign_fixes` has the fixes of the
    flaw's other packages.
    """
    scheme = scheme_of(package_key)
    product_timeline = timeline_of(scheme, product.entries)
    # A range with no end only means that no fix was known when the record was written.
    if product_timeline.states[-1].says >= Says.UNKNOWN:
        return []
    # A project of several packages may list the bounds of them all under one product. Only the bounds of this package
    # count.
    own_fixes = fixed_versions(entry for records in by_source for entries in records for entry in entries)
    foreign = [sort_key(scheme, fix) for fix in foreign_fixes]
    own = [sort_key(scheme, fix) for fix in own_fixes]
    ends = ((part.end, sort_key(scheme, part.end)) for part in product.intervals if part.end)
    product_ends = [end for end, key in ends if key in own or key not in foreign]
    product_fixes = sorted(fixed_versions(product.entries).intersection(product_ends))
    listed = {part.end for part in product.intervals if part.is_single_version}
    named_by_product = [sort_key(scheme, fix) for fix in product_fixes if fix not in listed]
    found = []
    for records in by_source:
        package = merged([timeline_of(scheme, entries) for entries in records])
        named = list(named_versions(chain.from_iterable(records)))
        package_fixes = [
            text for role, text in named if role == "fixed" and _state_at(scheme, package, text) == UNAFFECTED
        ]
        # If the product names the same fix, a wider range of the product is another package's or another branch's.
        package_fixes = [fix for fix in package_fixes if sort_key(scheme, fix) not in named_by_product]
        package_ends = [text for role, text in named if role != "listed"]
        found += [(fix, True) for fix in _contested(scheme, product_fixes, product_timeline, package, package_ends)]
        found += [(fix, False) for fix in _contested(scheme, package_fixes, package, product_timeline, product_ends)]
    by_side = [
        in_order(scheme, {fix for fix, its_side in found if its_side == side and _can_exist(package_key, fix)})
        for side in (False, True)
    ]
    return [(fixes[-1], bool(side)) for side, fixes in enumerate(by_side) if fixes]


def _can_exist(package_key: str, version: str) -> bool:
    return scheme_of(package_key) != "golang" or fits_go_module(package_key, version)


def _state_at(scheme: str, timeline: Timeline, version: str) -> VersionState | None:
    key = sort_key(scheme, version)
    return None if key is None else timeline.at(key)


def _contested(scheme: str, fixes: list[str], ours: Timeline, theirs: Timeline, their_ends: list[str]) -> Iterator[str]:
    for fix in fixes:
        if _state_at(scheme, ours, fix) not in (UNAFFECTED, PAST_FIX) or _state_at(scheme, theirs, fix) != AFFECTED:
            continue
        place = sort_key(scheme, fix), AT
        high = next(span.high for span in theirs.spans() if span.high is None or place < span.high)
        # If `ours` has a later affected branch inside the span of `theirs`, then `theirs` has only named the newest
        # branch's fix.
        later = (span.low for span in ours.spans() if span.state == AFFECTED and span.low and span.low > place)
        if high and not any(low < high for low in later):
            end = next((text for text in their_ends if sort_key(scheme, text) == high[0]), None)
            if end and _is_same_branch(fix, end, fixes) and _differs(fix, end, end_is_affected=high[1] == AFTER):
                yield fix


def _is_same_branch(fix: str, end: str, our_fixes: list[str]) -> bool:
    """Tells whether one side's fix and the end of the other side's range are on the same branch.

    A different major version is another branch, or another numbering. A different minor version is another branch only
    if the fix's side has fixes for several minor versions: for example, 2.1.5 and 2.2.3.
    """
    ours, theirs = _branch(fix), _branch(end)
    has_minor_branches = any(other != ours and other[:1] == ours[:1] for other in map(_branch, our_fixes))
    return bool(ours) and (ours == theirs if has_minor_branches else ours[:1] == theirs[:1])


def _branch(version: str) -> list[int]:
    return [*numbers, 0][:2] if (numbers := _numbers(version)) else []


def _differs(fix: str, end: str, end_is_affected: bool) -> bool:
    """Tells whether the fix and the end of the range are really different bounds.

    `2.0rc1` and `2.0`, or a fix's commit and its tag, are the same bound stated with different precision.
    """
    if _GO_COMMIT.search(f"{fix} {end}"):
        return False
    return _numbers(fix) != _numbers(end) or (end_is_affected and _NUMBERS.sub("", fix) == _NUMBERS.sub("", end))


def _numbers(version: str) -> list[int]:
    found = _NUMBERS.match(version)
    numbers = [int(part) for part in found[1].split(".")] if found else []
    while len(numbers) > 1 and not numbers[-1]:
        numbers.pop()
    return numbers
