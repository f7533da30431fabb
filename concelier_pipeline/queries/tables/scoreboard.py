"""Builds the scoreboard, which compares the sources over the days that their histories have in common."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from math import ceil
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from concelier_pipeline.model.curation import OWN_SOURCE
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.shapes import RequiredTime, Time
from concelier_pipeline.model.times import calendar_days
from concelier_pipeline.queries.history.differences import NO_VERSIONS
from concelier_pipeline.queries.history.first_seen import Appearance, FirstSeen
from concelier_pipeline.queries.history.resolutions import Resolution, resolutions
from concelier_pipeline.queries.history.spans import HistorySpan, history_spans, whole_span
from concelier_pipeline.queries.tables.changes import change_lines
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import unpack_linkset


class ScoreboardLine(NamedTuple):
    source: str
    # The source that `source` is compared with. None in the line that sums up `source`.
    other: str | None
    since: RequiredTime
    until: Time
    flaws: int
    compared: int
    was_first: int
    same_day: int
    was_later: int
    median_days_later: float | None
    p90_days_later: int | None
    range_changed: int
    rating_changed: int
    conflicts: int
    yielded: int


class _Edits(NamedTuple):
    """Holds the times at which a record changed a range, and those at which it changed a rating."""

    ranges: list[str]
    ratings: list[str]


class _Entry(NamedTuple):
    """Holds what one source has on one flaw."""

    # When the source's first record of the flaw arrived, and whether that is the record's true date.
    at: str
    is_dated: bool
    # The span of the history that brought the source's records.
    span: HistorySpan
    edits: list[_Edits]


class _Tally(Struct):
    spans: set[HistorySpan] = set()
    flaws: int = 0
    # For each compared flaw, the days from the other source's first record to this source's.
    lags: list[int] = []
    range_changed: int = 0
    rating_changed: int = 0
    conflicts: int = 0
    yielded: int = 0

    def add_flaw(self, entry: _Entry, span: HistorySpan) -> None:
        def is_within(at: str) -> bool:
            # A change at the very start came with a first commit, and so may have been made at any earlier time.
            return at != span.since and span.covers(at)

        self.spans.add(span)
        self.flaws += 1
        self.range_changed += any(is_within(at) for edits in entry.edits for at in edits.ranges)
        self.rating_changed += any(is_within(at) for edits in entry.edits for at in edits.ratings)

    def add_conflict(self, has_yielded: bool) -> None:
        self.conflicts += 1
        self.yielded += has_yielded


_Tallies = dict[tuple[str, str | None], _Tally]


def scoreboard_lines(catalog: Catalog) -> Iterator[ScoreboardLine]:
    """Yields, for each source, the line that sums it up and then a line for each source that it shares flaws with."""
    first_seen = FirstSeen(catalog)
    spans = history_spans(catalog, first_seen)
    closed = defaultdict(list)
    for resolution in resolutions(catalog):
        # In the other ways of closing, such as a change of our rules, no side changed its claim.
        if resolution.how in ("revised", "withdrawn", "removed"):
            closed[fold(resolution.linkset)].append(resolution)
    tallies: _Tallies = defaultdict(_Tally)
    for key, entries in _flaws(catalog, first_seen, spans):
        _count_flaw(tallies, entries)
        for resolution in closed.pop(key, ()):
            _count_conflict(tallies, resolution, spans, entries)
    # These conflicts closed in bundles, or under ids that their flaws no longer have.
    for resolution in (resolution for of_linkset in closed.values() for resolution in of_linkset):
        _count_conflict(tallies, resolution, spans, {})
    for source, other in sorted(tallies, key=lambda pair: (pair[0], pair[1] or "")):
        yield _line(source, other, tallies[source, other])


def _edits_by_record(catalog: Catalog) -> dict[str, _Edits]:
    edits: dict[str, _Edits] = defaultdict(lambda: _Edits([], []))
    for change in change_lines(catalog):
        if change.kind != "meaning" or not change.at:
            continue
        # A product that is only named, as in KEV, has no range that could change.
        if change.field in ("affected", "versions") and {*change.before, *change.after} != {NO_VERSIONS}:
            edits[record_key(change.source, change.advisory_id)].ranges.append(change.at)
        # A first rating, or a CVSS 4 vector beside the old one, takes nothing back.
        elif change.field in ("severity", "cvss") and change.before:
            edits[record_key(change.source, change.advisory_id)].ratings.append(change.at)
    return edits


def _flaws(
    catalog: Catalog, first_seen: FirstSeen, spans: Mapping[tuple[str, str], HistorySpan]
) -> Iterator[tuple[str, dict[str, _Entry]]]:
    """Yields the key of each flaw, with its entries by source. Errata and bundles are no flaws of their own."""
    edits = _edits_by_record(catalog)

    def entry(source: str, appearances: Mapping[str, Appearance]) -> _Entry:
        return _Entry(
            at=min(appearance.at for appearance in appearances.values()),
            is_dated=not any(appearance.was_already_there for appearance in appearances.values()),
            span=whole_span(spans[appearance.feed, source] for appearance in appearances.values()),
            edits=[edits[record] for record in appearances if record in edits],
        )

    for page in catalog.pages():
        flaws = {row.key: linkset.members for row in page if (linkset := unpack_linkset(row.body)).kind == "flaw"}
        seen = first_seen.of({record_key(m.source, m.advisory_id) for members in flaws.values() for m in members})
        for key, members in flaws.items():
            by_source: dict[str, dict[str, Appearance]] = defaultdict(dict)
            for member in members:
                if member.source != OWN_SOURCE and (record := record_key(member.source, member.advisory_id)) in seen:
                    by_source[member.source][record] = seen[record]
            yield key, {source: entry(source, appearances) for source, appearances in by_source.items()}


def _count_flaw(tallies: _Tallies, entries: Mapping[str, _Entry]) -> None:
    lags = defaultdict(list)
    for (source, own), (other, theirs) in permutations(entries.items(), 2):
        common = own.span.overlap(theirs.span)
        if common.reaches(max(own.at, theirs.at)):
            tallies[source, other].add_flaw(own, common)
            if all(entry.is_dated and common.covers(entry.at) for entry in (own, theirs)):
                lags[source].append(calendar_days(theirs.at, own.at))
                tallies[source, other].lags.append(lags[source][-1])
    for source, own in entries.items():
        tallies[source, None].add_flaw(own, own.span)
        # In sum, a source is measured against the earliest of the sources that it can be compared with.
        tallies[source, None].lags += [max(lags[source])] if lags[source] else []


def _count_conflict(
    tallies: _Tallies,
    resolution: Resolution,
    spans: Mapping[tuple[str, str], HistorySpan],
    entries: Mapping[str, _Entry],
) -> None:
    """Counts a conflict for each two sides whose histories both cover its closing.

    Only then could either side be seen to change its claim.
    """
    sides = {
        source: entries[source].span
        if source in entries
        else whole_span(span for (_, of), span in spans.items() if of == source)
        for source in (*resolution.changed_by, *resolution.kept_by)
        if source != OWN_SOURCE
    }
    present = [source for source, span in sides.items() if span.covers(resolution.closed_at or "")]
    for source, other in permutations(present, 2):
        tallies[source, other].spans.add(sides[source].overlap(sides[other]))
        tallies[source, other].add_conflict(source in resolution.changed_by)
    for source in present if len(present) > 1 else ():
        tallies[source, None].spans.add(sides[source])
        tallies[source, None].add_conflict(source in resolution.changed_by)


def _line(source: str, other: str | None, tally: _Tally) -> ScoreboardLine:
    span, later = whole_span(tally.spans), sorted(lag for lag in tally.lags if lag > 0)
    return ScoreboardLine(
        source=source,
        other=other,
        since=span.since,
        until=span.until,
        flaws=tally.flaws,
        compared=len(tally.lags),
        was_first=sum(lag < 0 for lag in tally.lags),
        same_day=tally.lags.count(0),
        was_later=len(later),
        median_days_later=float(median(later)) if later else None,
        p90_days_later=_ninth_decile(later),
        range_changed=tally.range_changed,
        rating_changed=tally.rating_changed,
        conflicts=tally.conflicts,
        yielded=tally.yielded,
    )


def _ninth_decile(ordered: Sequence[int]) -> int | None:
    """Returns the lowest value that nine in ten of the values do not exceed."""
    return ordered[ceil(len(ordered) * 9 / 10) - 1] if ordered else None
