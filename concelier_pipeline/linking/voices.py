"""Groups a flaw's ratings by scorer, and defines when two ratings can be compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.observation import Severity
from concelier_pipeline.model.severity import band_of_score, band_of_word, bands_of

# The basis of a band that a voice states only as a word, and that none of the voice's scores gives.
WORD = "word"


class Voice(NamedTuple):
    """One scorer in one active observation."""

    member: ScopedMember
    scorer: str
    severities: list[Severity]


class Rating(NamedTuple):
    """One voice's base vectors and scores within one major CVSS version."""

    vectors: frozenset[str]
    scores: frozenset[float]

    def contradicts(self, other: "Rating") -> bool:
        if self.vectors and other.vectors:
            return self.vectors.isdisjoint(other.vectors)
        return self.scores.isdisjoint(other.scores)


def voices_of(members: Sequence[ScopedMember]) -> list[Voice]:
    voices = []
    for member in members:
        if member.active:
            by_scorer = defaultdict(list)
            for severity in member.specific.severities:
                by_scorer[severity.scorer].append(severity)
            voices += [Voice(member, scorer, severities) for scorer, severities in by_scorer.items()]
    return voices


def rating_of(severities: Sequence[Severity], system: str) -> Rating | None:
    vectors, scores = set(), set()
    for severity in severities:
        if severity.system == system and severity.score is not None:
            scores.add(severity.score)
            if severity.base_vector:
                vectors.add(severity.base_vector)
    return Rating(frozenset(vectors), frozenset(scores)) if scores else None


class Banding(NamedTuple):
    """The bands that one voice gives, each with its basis: `cvssv3`, `cvssv4` or WORD."""

    bands: frozenset[tuple[str, str]]
    # The bands that the voice states in words. If it uses no words, these are all its bands.
    stated: frozenset[str]

    def on(self, basis: str) -> set[str]:
        return {band for band, its_basis in self.bands if its_basis == basis}

    @property
    def contradicts_itself(self) -> bool:
        """Tells whether the voice has both words and scores, and none of its words fits any of its scores."""
        return self.on(WORD) == self.stated and any(basis != WORD for _, basis in self.bands)

    def comparisons(self, other: "Banding") -> Iterator[tuple[str, bool]]:
        """Yields each basis on which the two bandings can be compared, and whether they differ on that basis.

        CVSS 3 and CVSS 4 are different scales, so they are not compared with each other. A word that only names the
        band of one of the voice's scores counts as that score.
        """
        for system in ("cvssv3", "cvssv4"):
            if (ours := self.on(system)) and (theirs := other.on(system)):
                yield system, ours.isdisjoint(theirs)
        if (self.on(WORD) or other.on(WORD)) and self.stated and other.stated:
            yield WORD, self.stated.isdisjoint(other.stated)


def banding_of(severities: Sequence[Severity]) -> Banding:
    banded = [severity for severity in severities if severity.system != "cvssv2"]
    scored = {(band_of_score(severity.score), severity.system) for severity in banded if severity.score is not None}
    words = {band for severity in banded if severity.label and (band := band_of_word(severity.label))}
    adjusted = (band_of_score(severity.adjusted_score) for severity in banded if severity.adjusted_score is not None)
    unscored = {(band, WORD) for band in words.difference((band for band, _ in scored), adjusted)}
    bands = scored | unscored
    stated = bands_of(banded).intersection(band for band, _ in bands) or {band for band, _ in scored}
    return Banding(frozenset(bands), frozenset(stated))


def disputed_bases(bandings: set[Banding]) -> set[str]:
    return {
        basis for first, second in combinations(bandings, 2) for basis, differ in first.comparisons(second) if differ
    }
