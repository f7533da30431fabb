"""Defines the timeline, which gives a state such as "affected" to every version of one package."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from concelier_pipeline.packages.versions.schemes import SortKey


class Says(IntEnum):
    """If two statements of one source cover a version, the greater value wins."""

    NOTHING = 0
    UNAFFECTED = 1
    UNKNOWN = 2
    AFFECTED = 3


class VersionState(NamedTuple):
    says: Says
    reason: str = ""


AFFECTED = VersionState(Says.AFFECTED)
UNAFFECTED = VersionState(Says.UNAFFECTED)
SILENT = VersionState(Says.NOTHING, "the source says nothing of this version")
# As with SILENT, the source says nothing of this version. But the version comes after a fix, so it is no finding.
PAST_FIX = VersionState(Says.NOTHING, "the source names an earlier version as the fix, and says nothing of this one")


def unknown(reason: str) -> VersionState:
    return VersionState(Says.UNKNOWN, reason)


# A cut is a point just before or just after a version, so no bound needs an "inclusive" flag. BELOW is a point just
# below the BEFORE cut.
BELOW, BEFORE, AT, AFTER = range(4)
Cut = tuple[SortKey, int]


class Span(NamedTuple):
    """Holds the state of the versions between two cuts. A cut of None leaves that end open."""

    low: Cut | None
    high: Cut | None
    state: VersionState


def everywhere(state: VersionState) -> Span:
    return Span(None, None, state)


def only(version: SortKey, state: VersionState) -> Span:
    return Span((version, BEFORE), (version, AFTER), state)


def first_holding(spans: Iterable[Span], place: Cut) -> VersionState:
    for low, high, state in spans:
        if (low is None or low <= place) and (high is None or place < high):
            return state
    return SILENT


def cut_up(spans: Sequence[Span]) -> tuple[list[Cut], list[range]]:
    """Returns the spans' distinct cuts in order and, for each span, the pieces between the cuts that it covers."""
    ends = [cut for span in spans for cut in span[:2]]
    placed = [(cut, index) for index, cut in enumerate(ends) if cut is not None]
    placed.sort(key=lambda pair: pair[0])
    cuts: list[Cut] = []
    piece_after = {}
    for cut, index in placed:
        if not cuts or cut != cuts[-1]:
            cuts.append(cut)
        piece_after[index] = len(cuts)
    end = len(cuts) + 1
    return cuts, [range(piece_after.get(low, 0), piece_after.get(low + 1, end)) for low in range(0, len(ends), 2)]


class Timeline:
    """Gives a state to every version. Where the given spans overlap, the first span decides."""

    __slots__ = ("cuts", "states")

    def __init__(self, spans: Sequence[Span]) -> None:
        cuts, covered = cut_up(spans)
        states = [SILENT] * (len(cuts) + 1)
        # Each piece points to the next undecided piece, so that many overlapping spans do not take quadratic time.
        next_undecided = list(range(len(states) + 1))
        for span, pieces in zip(spans, covered, strict=True):
            piece = pieces.start
            while piece < pieces.stop:
                if next_undecided[piece] == piece:
                    states[piece] = span.state
                    next_undecided[piece] = piece + 1
                next_undecided[piece] = piece = next_undecided[next_undecided[piece]]
        changes = [index for index in range(len(cuts)) if states[index] != states[index + 1]]
        self.cuts = [cuts[index] for index in changes]
        self.states = [states[0], *(states[index + 1] for index in changes)]

    def at(self, version: SortKey, side: int = AT) -> VersionState:
        return self.states[bisect(self.cuts, (version, side))]

    def spans(self) -> list[Span]:
        return list(map(Span, [None, *self.cuts], [*self.cuts, None], self.states))


def strongest(spans: Iterable[Span]) -> Timeline:
    return Timeline(sorted(spans, key=lambda span: span.state, reverse=True))
