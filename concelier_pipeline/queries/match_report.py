"""The answer to "am I affected, and who says so?"."""

from typing import Literal

from concelier_pipeline.model.linkset import Rule, Whole
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.packages.verdicts import Verdict

FindingVerdict = Literal["affected", "disputed", "unknown"]


class MatchClaim(Whole, frozen=True):
    """What one active record says of the package at the version that was asked about."""

    source: str
    advisory_id: str
    verdict: Verdict
    # Lowest first.
    fixed: tuple[str, ...]
    # Why the verdict is unknown.
    reason: str | None
    # It names the package, but says nothing of this version.
    silent: bool
    # The releases or platforms that it speaks of, where the purl did not name them.
    limited_to: tuple[str, ...]
    # The Go module matched only once letter case was ignored.
    case_folded: bool
    # What put the record ahead of the next in the linkset's precedence.
    decided_by: Rule | None


class MatchSeverity(Whole, frozen=True):
    source: str
    advisory_id: str
    band: str


class Finding(Whole, frozen=True):
    # As it was asked.
    purl: str
    # As the sources spell it, without a version.
    package: str
    advisory_id: str
    title: str | None
    verdict: FindingVerdict
    # In order of precedence.
    claims: tuple[MatchClaim, ...]
    # The linkset's own, then those of the flaws that it comes from.
    severities: tuple[MatchSeverity, ...]
    # The highest of those.
    band: str | None
    known_exploited: bool
    # Where the verdict is unknown: bundles of this flaw and others that do call the version affected.
    bundles: tuple[MatchClaim, ...] = ()

    def reaches(self, threshold: str) -> bool:
        """A finding that nobody has rated may be of any band."""
        return self.band is None or BANDS.index(self.band) >= BANDS.index(threshold)


class Unchecked(Whole, frozen=True):
    # Its purl, or in an SBOM the name and version of a component that has no usable one.
    component: str
    reason: str


class MatchReport(Whole, frozen=True):
    # In the order of the purls, then by advisory id.
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    # How many distinct purls were checked.
    checked: int
    # Why the answer may lack what the tenant has been given.
    notices: tuple[str, ...]
