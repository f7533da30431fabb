"""Converts between a `VersionSpan`, whose bounds are text, and cuts, which are points in a package's version order."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import itemgetter

from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.packages.ranges.interval_spans import bound_key
from concelier_pipeline.packages.ranges.timeline import AFTER, AT, BEFORE, Cut
from concelier_pipeline.packages.versions.schemes import SortKey, sort_key


class NamedVersions:
    """Holds the versions that some records name, in order. Of several spellings of one version, the first is kept."""

    def __init__(self, scheme: str, texts: Iterable[str]) -> None:
        keyed = [(bound_key(scheme, text), text) for text in dict.fromkeys(texts)]
        self.unordered = [text for key, text in keyed if key is None]
        self.ordered: list[tuple[SortKey, str]] = []
        for key, text in sorted((pair for pair in keyed if pair[0] is not None), key=itemgetter(0)):
            if not self.ordered or self.ordered[-1][0] != key:
                self.ordered.append((key, text))

    def span(self, low: Cut | None, high: Cut | None) -> VersionSpan:
        """Returns the versions between two cuts, each of which must be at one of the named versions."""
        start, end = (
            self.ordered[bisect_left(self.ordered, cut[0], key=itemgetter(0))][1] if cut else None
            for cut in (low, high)
        )
        return VersionSpan(start, bool(low and low[1] == BEFORE), end, bool(high and high[1] == AFTER))


def cuts_of(scheme: str, span: VersionSpan) -> tuple[Cut | None, Cut | None]:
    low = (bound_key(scheme, span.start), BEFORE if span.includes_start else AFTER) if span.start else None
    high = (bound_key(scheme, span.end), AFTER if span.includes_end else BEFORE) if span.end else None
    return low, high


def has_version(scheme: str, span: VersionSpan, version: str) -> bool:
    """Tells whether the version is in the span. A version that cannot be ordered is only in the span of itself."""
    key, (low, high) = sort_key(scheme, version), cuts_of(scheme, span)
    if key is None or any(cut and cut[0] is None for cut in (low, high)):
        return span == VersionSpan.only(version)
    return (low is None or low <= (key, AT)) and (high is None or (key, AT) < high)


def overlap(scheme: str, first: VersionSpan, second: VersionSpan) -> bool:
    """Tells whether two spans have a version in common."""
    (low, high), (other_low, other_high) = cuts_of(scheme, first), cuts_of(scheme, second)
    if any(cut and cut[0] is None for cut in (low, high, other_low, other_high)):
        return first == second
    return not (low and other_high and other_high <= low) and not (other_low and high and high <= other_low)
