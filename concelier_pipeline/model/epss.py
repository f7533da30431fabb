"""EPSS: each day's estimate of how likely each CVE is to be exploited. It is a signal, and no observation."""

from msgspec import Struct

from concelier_pipeline.model.shapes import WritesEveryKey

EPSS_FEED = "epss"

# By CVE, its score and percentile.
Scores = dict[str, tuple[float, float]]


class Epss(WritesEveryKey, frozen=True):
    # The chance of exploitation within 30 days, and the share of CVEs with no higher one. Both are from 0 to 1.
    score: float
    percentile: float
    # The day that it is of.
    date: str


class EpssDay(Struct, frozen=True):
    """One day's file."""

    date: str
    model: str | None
    scores: Scores
