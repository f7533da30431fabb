"""Defines the risk that a person accepts, and the changes that end an acceptance."""

from collections.abc import Collection, Sequence
from typing import Protocol

from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.model.worsening import band_rose

NOW_EXPLOITED = "the flaw is now known to be exploited"


class Rated(Protocol):
    """Describes a finding, either as a match gives it or as a watch stores it."""

    @property
    def band(self) -> str | None: ...

    @property
    def known_exploited(self) -> bool: ...

    @property
    def fixed_in(self) -> Sequence[str]: ...

    @property
    def fixable(self) -> bool: ...


class Risk(WritesEveryKey, frozen=True):
    """Holds the facts about a finding on which an acceptance depends. The defaults describe the smallest risk."""

    band: str | None = None
    known_exploited: bool = False
    has_fix: bool = False

    @property
    def in_words(self) -> str:
        exploited = "known to be exploited" if self.known_exploited else "not known to be exploited"
        return f"severity {self.band or 'unrated'}, {exploited}, {'a fix exists' if self.has_fix else 'no fix exists'}"


def risk_of(finding: Rated) -> Risk:
    # The findings and events that release 0.2 stored have only `fixed_in`.
    return Risk(finding.band, finding.known_exploited, finding.fixable or bool(finding.fixed_in))


def greatest_risk(risks: Collection[Risk]) -> Risk:
    """Returns the smallest risk whose acceptance covers each of the given risks."""
    band = max((risk.band for risk in risks if risk.band), key=BANDS.index, default=None)
    return Risk(band, any(risk.known_exploited for risk in risks), any(risk.has_fix for risk in risks))


def why_risk_has_grown(accepted: Risk, present: Risk) -> str | None:
    """Returns the change that ends an acceptance, or None if the acceptance still covers the present risk.

    A first rating counts as a rise, because the author of the acceptance did not know it.
    """
    if present.known_exploited and not accepted.known_exploited:
        return NOW_EXPLOITED
    if band_rose(accepted.band, present.band, unrated_as="none"):
        return f"its severity rose from {accepted.band or 'unrated'} to {present.band}"
    if present.has_fix and not accepted.has_fix:
        return "a fix now exists"
    return None
