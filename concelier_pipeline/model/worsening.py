"""Tells whether a finding's band or verdict has risen. Acceptances, `--only-new` and messages all ask this."""

from concelier_pipeline.model.severity import BANDS

# The verdicts that a watch stores, the mildest first.
VERDICTS = ("unchecked", "unknown", "disputed", "affected")


def band_rose(before: str | None, after: str | None, unrated_as: str) -> bool:
    """A first rating is a rise if it is above the band `unrated_as`. A lost rating is no rise."""
    return after is not None and BANDS.index(after) > BANDS.index(before or unrated_as)


def verdict_rose(before: str, after: str) -> bool:
    return VERDICTS.index(after) > VERDICTS.index(before)
