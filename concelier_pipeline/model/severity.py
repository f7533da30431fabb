"""Derives severity bands from stated words and from scores."""

from collections.abc import Iterable

from concelier_pipeline.model.observation import Severity

BANDS = ("none", "low", "medium", "high", "critical")
LOWEST_SCORE = dict(zip(BANDS, (0.0, 0.1, 4.0, 7.0, 9.0), strict=True))

_BAND_OF_WORD = {band: band for band in BANDS} | {
    "moderate": "medium",
    "important": "high",
    "negligible": "low",
    "unimportant": "low",
}


def band_of_word(word: str) -> str | None:
    return _BAND_OF_WORD.get(word.strip(" *").lower())


def band_of_score(score: float) -> str:
    """Returns the band of a CVSS 3 or 4 score. CVSS 2 has no critical band, so its scores are not given bands."""
    return BANDS[(score > 0) + (score >= 4) + (score >= 7) + (score >= 9)]


def band_rank(band: str | None) -> int:
    """Returns a band's place for sorting, from low to high. An unrated finding sorts below every band."""
    return BANDS.index(band) if band else -1


def band_reaches(band: str | None, threshold: str) -> bool:
    """Tells whether the band is at least `threshold`. An unrated finding may be of any band, so it counts."""
    return band is None or BANDS.index(band) >= BANDS.index(threshold)


def bands_of(severities: Iterable[Severity]) -> set[str]:
    """Returns one voice's bands: those of its stated words or, if it has no words, those of its CVSS 3 and 4 scores."""
    stated: set[str] = set()
    scored: set[str] = set()
    for severity in severities:
        if severity.system == "cvssv2":
            continue
        if severity.label and (band := band_of_word(severity.label)):
            stated.add(band)
        if severity.score is not None:
            scored.add(band_of_score(severity.score))
    return stated or scored


def highest_band(severities: Iterable[Severity]) -> str | None:
    """Returns the highest band that any rating's word or score gives.

    CVSS 2 ratings are ignored, both their scores and their words. For example, the word "medium" beside a CVSS 3 score
    of 9.8 gives critical.
    """
    bands: list[str] = []
    for severity in severities:
        if severity.system != "cvssv2":
            bands += filter(None, [band_of_word(severity.label or "")])
            bands += [] if severity.score is None else [band_of_score(severity.score)]
    return max(bands, key=BANDS.index, default=None)
