"""Turns one record's entries for one package into a timeline of versions, whatever the record's format."""

from collections.abc import Iterable, Iterator, Sequence

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.interval_spans import span_of
from concelier_pipeline.packages.ranges.timeline import (
    AFFECTED,
    AT,
    BEFORE,
    PAST_FIX,
    SILENT,
    UNAFFECTED,
    Says,
    Span,
    Timeline,
    VersionState,
    everywhere,
    first_holding,
    only,
    strongest,
    unknown,
)
from concelier_pipeline.packages.versions.schemes import SortKey, sort_key

STATES = {
    "affected": AFFECTED,
    "fixed": UNAFFECTED,
    "unaffected": UNAFFECTED,
    "unknown": unknown("the source states that it does not know"),
}
_PARTLY_READ = unknown("part of the source's statement could not be read")
_NO_VERSIONS = unknown("the source names the package but no versions")
_READ_BY_EARLIER_RELEASE = unknown("the stored record is damaged; read its source again, then run `concelier replay`")


def by_package(entries: Iterable[Affected]) -> dict[tuple[str, str], list[Affected]]:
    """Groups the entries by package key and release. Products that are no package are left out."""
    groups: dict[tuple[str, str], list[Affected]] = {}
    for entry in entries:
        if entry.key:
            groups.setdefault((entry.key, entry.release), []).append(entry)
    return groups


class EntryVersions:
    """Holds one entry, read in one version order. Asking about one version costs far less than building a timeline."""

    __slots__ = ("_listed", "_scheme", "_spans", "_state", "_versions")

    def __init__(self, scheme: str, entry: Affected, has_version_range: bool) -> None:
        self._scheme, self._versions, self._state = scheme, entry.versions, STATES[entry.status]
        self._spans = _spans(scheme, entry, has_version_range)
        self._listed: list[SortKey] | None = None

    def at(self, version: SortKey, side: int) -> VersionState:
        state = first_holding(self._spans, (version, side))
        is_listed = self._versions and state != self._state and side == AT and version in self._listed_keys()
        return self._state if is_listed else state

    def timeline(self) -> Timeline:
        ranges = Timeline(self._spans)
        # Most lists only spell the ranges out, and sorting them would be the greater part of the work.
        listed = [only(key, self._state) for key in self._listed_keys() if ranges.at(key) != self._state]
        return Timeline(listed + self._spans) if listed else ranges

    def _listed_keys(self) -> list[SortKey]:
        if self._listed is None:
            self._listed = [key for text in self._versions if (key := sort_key(self._scheme, text)) is not None]
        return self._listed


def read_entries(scheme: str, entries: Sequence[Affected]) -> list[EntryVersions]:
    has_version_range = any(
        interval.order != "commit" and not (interval.is_single_version and interval.start_word == interval.end_word)
        for entry in entries
        for interval in entry.intervals
    )
    return [EntryVersions(scheme, entry, has_version_range) for entry in entries]


def timeline_of(scheme: str, entries: Sequence[Affected]) -> Timeline:
    """Builds the timeline of what one record's entries say together."""
    timeline = merged([entry.timeline() for entry in read_entries(scheme, entries)])
    return _with_fixes_carried_on(scheme, timeline, entries) if SILENT in timeline.states[1:] else timeline


def merged(timelines: Sequence[Timeline]) -> Timeline:
    return (
        timelines[0] if len(timelines) == 1 else strongest(span for timeline in timelines for span in timeline.spans())
    )


def _with_fixes_carried_on(scheme: str, timeline: Timeline, entries: Sequence[Affected]) -> Timeline:
    """Marks as PAST_FIX the versions that the record is silent on, from each fix up to the next possibly affected one.

    Most CVE records say only something like "versions below 1.5 are affected", and nothing of other versions. If each
    of those records made version 9.0 unknown, a product's newest release would have as many findings as its oldest.
    """
    named = (interval.fix for entry in entries for interval in entry.intervals)
    fixes = [(key, BEFORE) for fix in named if fix and (key := sort_key(scheme, fix)) is not None]
    spans, follows_flaw, follows_fix = [], False, False
    for span in timeline.spans():
        if span.state.says >= Says.UNKNOWN:
            follows_flaw, follows_fix = True, False
        elif follows_flaw and span.low in fixes:
            follows_fix = True
        spans.append(span._replace(state=PAST_FIX) if follows_fix and span.state == SILENT else span)
    return Timeline(spans)


def _spans(scheme: str, entry: Affected, has_version_range: bool) -> list[Span]:
    """Returns the entry's spans, in order: the first span that contains a version decides that version's state.

    The entry's listed versions are not included. They take priority over these spans.
    """
    if entry.ranges and not entry.intervals:
        # An upgrade cannot derive an observation again if its upstream record is damaged.
        return [everywhere(_READ_BY_EARLIER_RELEASE)]
    if not (entry.intervals or entry.versions) and entry.default_status == "unknown":
        return [everywhere(UNAFFECTED if entry.status == "unaffected" else _NO_VERSIONS)]
    # Beside a range of versions, a range of commits only says the same in other terms.
    intervals = [interval for interval in entry.intervals if interval.order != "commit" or not has_version_range]
    spans = [span for interval in intervals if (span := span_of(scheme, interval, STATES[interval.status]))]
    if len(spans) > 1 and len({interval.status for interval in intervals}) == 1:
        # The intervals all have one status, so an interval that cannot be evaluated casts no doubt on the others.
        spans.sort(key=lambda span: span.state.says == Says.UNKNOWN)
    if entry.partly_read:
        return [*spans, everywhere(_PARTLY_READ)]
    return [*spans, everywhere(SILENT if entry.default_status == "unknown" else STATES[entry.default_status])]


def named_versions(entries: Iterable[Affected]) -> Iterator[tuple[str, str]]:
    """Yields a role and a version for each version that the entries name. The role is `fixed`, `listed` or `bound`."""
    for entry in entries:
        role = "fixed" if entry.status == "fixed" else "listed"
        yield from ((role, version) for version in entry.versions)
        for interval in entry.intervals:
            fix = interval.fix
            for bound in (interval.start, interval.end) if interval.order != "commit" else ():
                if bound and "*" not in bound:
                    yield "fixed" if bound == fix else "bound", bound


def spelled_versions(entries: Sequence[Affected]) -> list[str]:
    """Returns the text of every place at which the entries' timeline can be cut, wildcards such as `2.*` included."""
    bounds = (bound for entry in entries for part in entry.intervals for bound in (part.start, part.end) if bound)
    return [*bounds, *(version for entry in entries for version in entry.versions)]


def fixed_versions(entries: Iterable[Affected]) -> set[str]:
    fixes: set[str] = set()
    for entry in entries:
        fixes.update(entry.versions if entry.status == "fixed" else ())
        fixes.update(fix for interval in entry.intervals if (fix := interval.fix))
    return fixes
