"""Defines EPSS scores: each day's estimate of how likely each CVE is to be exploited. They are not observations."""

from msgspec import Struct

from concelier_pipeline.model.shapes import WritesEveryKey

EPSS_FEED = "epss"

# Maps each CVE to its score and percentile.
Scores = dict[str, tuple[float, float]]


class Epss(WritesEveryKey, frozen=True):
    # The score is the chance of exploitation within 30 days. The percentile is the share of CVEs whose score is no
    # higher. Both are from 0 to 1.
    score: float
    percentile: float
    # The day for which the score was computed.
    date: str


class EpssDay(Struct, frozen=True):
    """Holds the contents of one day's EPSS file."""

    date: str
    model: str | None
    scores: Scores
