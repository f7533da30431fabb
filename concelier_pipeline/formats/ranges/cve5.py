"""Reads one item of a CVE 5 product's `versions`. The first item that holds a version decides that version's status."""

import re
from itertools import pairwise

from msgspec.structs import replace

from concelier_pipeline.model.interval import Interval, Order, ProductStatus
from concelier_pipeline.model.observation import Range
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.ranges.interval_spans import bound_key, unreadable
from concelier_pipeline.packages.ranges.text_ranges import text_intervals
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, sort_key

STATUSES: dict[str | None, ProductStatus] = {"affected": "affected", "unaffected": "unaffected", "unknown": "unknown"}

# `versionType` is free text. `custom` is what most authors choose for their product's ordinary numbering, and
# `original_commit_for_fix` is the Linux kernel's word for the release that first had the fix.
_OWN_ORDER = re.compile(
    r"|custom|original_commit_for_fix|maven|python|pypi|pep ?440|npm|go(lang)?|(ruby)?gems?|nuget|composer|cargo"
)
_BUILD_ORDER = re.compile(r"rpm|deb(ian)?|apk")
_VERSION = re.compile(r"[\w.+~^:!-]*[0-9][\w.+~^:!-]*")
# Matches texts that mean many versions, but that some version schemes would read as one: `1.x`, `6.7.0-8.6.3`.
_MANY_VERSIONS = re.compile(r".*\.[xX]|[vV]?\d+(\.\d+)+-[vV]?\d+(\.\d+)+")
_BELOW_IN_WORDS = re.compile(r"^(?:all )?(?:versions? )?(?:prior to|before|fixed in) (?:version )?", re.IGNORECASE)
_LEADING_V = re.compile(r"^[vV](?=[0-9])")
_NUMBERS = re.compile(r"[0-9]+(?:\.[0-9]+)*")
_NO_END = ("*", "unspecified")

_NO_START = "the source gives several upper bounds and no lower one"
_OTHER_BRANCH = "the source names a fix on each of several branches, but not where each branch starts"


def cve_intervals(scheme: str, stated: Range) -> list[Interval]:
    item, *changes = stated.events
    kind = item.get("versionType", "").strip().lower()
    end_word = next((word for word in ("lessThan", "lessThanOrEqual") if word in item), None)
    base = Interval(order=_order_of(kind), status=STATUSES[item["status"]])
    if base.order == "commit":
        return _commit_intervals(base, item, end_word, changes)
    if not end_word:
        # A single version needs no ordering, so an unknown `versionType` does not matter.
        return _without_end(scheme, replace(base, order="own") if base.order == "other" else base, item["version"])
    if base.order == "other":
        base = replace(base, doubt=f"a range of type {shortened(kind, 80)!r} cannot be evaluated")
    interval = _between(scheme, base, item["version"].strip(), end_word, item[end_word].strip())
    return _with_changes(scheme, interval, changes) if changes else [interval]


def _order_of(version_type: str) -> Order:
    if version_type == "git":
        return "commit"
    if version_type.startswith("sem"):
        return "semver"
    if _BUILD_ORDER.fullmatch(version_type):
        return "build"
    return "own" if _OWN_ORDER.fullmatch(version_type) else "other"


def _commit_intervals(
    base: Interval, item: dict[str, str], end_word: str | None, changes: list[dict[str, str]]
) -> list[Interval]:
    """Reads a range of commits. Commits cannot be sorted, so each change is taken to end the range on one branch."""
    start = replace(base, start=None if item["version"] == "0" else item["version"], start_word="version")
    end = item[end_word or "version"]
    whole = replace(start, end=end, end_word=end_word or "version", includes_end=end_word != "lessThan")
    ended = [replace(start, end=change["at"], end_word="at") for change in changes if change["status"] == "unaffected"]
    return [*ended, replace(whole, end=None) if end == "*" else whole]


def _version(scheme: str, order: Order, text: str) -> str | None:
    """Returns the text if it is a single version, and None otherwise.

    For a product that is matched by CPE, a leading `v` is removed, because the versions of its packages have none.
    """
    if not _VERSION.fullmatch(text) or (order != "build" and _MANY_VERSIONS.fullmatch(text)):
        return None
    return _LEADING_V.sub("", text) if scheme == CPE_SCHEME else text


def _without_end(scheme: str, base: Interval, text: str) -> list[Interval]:
    """Reads one version, or a range in words such as `>= 1.0, < 1.4`, which is how GitHub writes its CVE records."""
    text = text.strip()
    cannot_be_read = [replace(base, doubt=unreadable(text).reason, text=text)]
    if not (signed := _BELOW_IN_WORDS.sub("<", text)).startswith(("<", ">", "=")):
        version = _version(scheme, base.order, text) if text != "0" else None
        single = replace(base, start=version, end=version, start_word="version", end_word="version", includes_end=True)
        return [single] if version else cannot_be_read
    intervals = []
    for part in text_intervals(scheme, signed):
        start, end = (bound and _version(scheme, base.order, bound) for bound in (part.start, part.end))
        if part.doubt or (part.start and not start) or (part.end and not end):
            return cannot_be_read
        intervals.append(replace(part, start=start, end=end, order=base.order, status=base.status, text=text))
    return intervals


def _between(scheme: str, base: Interval, first: str, end_word: str, last: str) -> Interval:
    interval = replace(base, start_word="version", end_word=end_word, includes_end=end_word == "lessThanOrEqual")
    # Where affected versions have no start, authors write `0`, `unspecified`, the product's name, or the end again.
    repeats_end = first == last and not interval.includes_end
    is_from_the_start = first in ("0", "0.0.0-0", "*")
    has_start = not (is_from_the_start or (base.status == "affected" and (repeats_end or not _NUMBERS.search(first))))
    has_end = not (last == "*" or (base.status == "affected" and last in _NO_END))
    start = _version(scheme, base.order, first) if has_start else None
    end = _version(scheme, base.order, last.removesuffix("*").removesuffix(".")) if has_end else None
    if end and last.endswith("*"):
        end += ".*"
    if unread := [
        text for text, is_unread in ((last, has_end and not end), (first, has_start and not start)) if is_unread
    ]:
        written = f"{first}, {end_word} {last}"
        interval = replace(interval, doubt=base.doubt or unreadable(unread[0]).reason, text=written)
    return replace(interval, start=start, end=end)


def _with_changes(scheme: str, whole: Interval, changes: list[dict[str, str]]) -> list[Interval]:
    """Cuts the interval at each change of status. The changes may be listed in any order."""
    steps = []
    for change in changes:
        version = _version(scheme, whole.order, change["at"].strip())
        if not version or (key := sort_key(scheme, version)) is None:
            return [replace(whole, doubt=whole.doubt or unreadable(change["at"]).reason)]
        steps.append((key, version, STATUSES[change["status"]]))
    steps.sort(key=lambda step: step[0])
    low = sort_key(scheme, whole.start) if whole.start else None
    high = bound_key(scheme, whole.end) if whole.end else None

    pieces, outside, current = [], [], whole
    for key, version, status in steps:
        if low is not None and key <= low:
            current = replace(current, status=status)
        elif high is not None and (key > high or (key == high and not whole.includes_end)):
            # A change beyond the end changes no version, but it may name the fix.
            outside += [Interval(version, version, "at", "at", whole.order)] * (status == "unaffected")
        else:
            names_fix = current.status != "affected" or status == "unaffected"
            pieces.append(replace(current, end=version, end_word="at", includes_end=False, names_fix=names_fix))
            current = replace(whole, start=version, start_word="at", status=status)
    pieces.append(current)
    branched = [part for piece, following in pairwise(pieces) for part in _own_branch_only(piece, following)]
    return [*branched, current, *outside]


def _own_branch_only(piece: Interval, following: Interval) -> list[Interval]:
    """Limits a fix to its branch if the next change is another fix.

    With changes to `unaffected` at 27.3 and at 28.5, the format's own algorithm clears 28.0. Authors mean one fix for
    each branch, so 27.3 clears the rest of 27, and the versions from 28.0 to 28.5 are unknown.
    """
    if not (piece.status == following.status == "unaffected" and piece.start and following.start):
        return [piece]
    fix_numbers, next_fix_numbers = (
        found[0].split(".") if (found := _NUMBERS.search(fix)) else [] for fix in (piece.start, following.start)
    )
    differs_at = next(
        (at for at, (a, b) in enumerate(zip(fix_numbers, next_fix_numbers, strict=False)) if a != b), None
    )
    if differs_at is None:
        return [piece]
    branch_end = ".".join([*fix_numbers[: differs_at + 1], "*"])
    rest = replace(piece, start=branch_end, start_word=None, status="unknown", doubt=piece.doubt or _OTHER_BRANCH)
    return [replace(piece, end=branch_end, end_word=None), rest]


def doubt_missing_starts(scheme: str, intervals: list[Interval]) -> list[Interval]:
    """Makes the versions between several upper bounds unknown, if the source gives no start for any of the bounds.

    `< 3.3.5` beside `< 4.2.0` means a bound for each branch. Version 3.0 is affected, and 3.4 may be fixed.
    """
    keyed = [
        (key, at)
        for at, interval in enumerate(intervals)
        if interval.status == "affected" and interval.start is None and interval.text and not interval.doubt
        if interval.end and (key := sort_key(scheme, interval.end)) is not None
    ]
    lowest = min((key for key, _ in keyed), default=None)
    higher = {at for key, at in keyed if key > lowest}
    return [replace(part, doubt=_NO_START) if at in higher else part for at, part in enumerate(intervals)]
