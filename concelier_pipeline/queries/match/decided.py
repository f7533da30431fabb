"""Applies a tenant's decisions to one flaw. A match, the OSV protocol and the OSV mirror all use this module."""

from collections.abc import Collection, Iterable
from typing import Literal

from msgspec.structs import replace

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.queries.match.report import Finding
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions, standing
from concelier_pipeline.store.protocol import PAGE_SIZE


class StandingDecisions:
    """Holds the decisions on one flaw that are in force."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self._by_reason = standing(decisions)

    @property
    def withdrawal(self) -> Decision | None:
        """Returns the decision to follow a source that has withdrawn or rejected the flaw, if there is one."""
        decision = self._by_reason.get("status-disagree")
        statuses = {claim.value for claim in decision.followed} if decision else set()
        return decision if statuses and "active" not in statuses else None

    def followed_claims(self, package: str, release: str) -> list[Claim]:
        """Returns the followed source's claims in the conflict over this package's range, if that source had any."""
        decision = self._by_reason.get("range-disagree")
        return [claim for claim in decision.followed if _is_about(claim, package, release)] if decision else []

    def overrules(self, source: str, advisory_id: str, package: str, release: str) -> bool:
        """Tells whether another source is followed in place of this record, for this package and release.

        A decision covers only what its author saw. A decision that was made on Debian 11 overrules nothing in
        Debian 12, and no decision overrules a record that was not a side of the conflict.
        """
        if not self.followed_claims(package, release):
            return False
        decision = self._by_reason["range-disagree"]
        sides = {(claim.source, claim.advisory_id) for claim in decision.claims if _is_about(claim, package, release)}
        return source != decision.prefer and (source, advisory_id) in sides

    def applied_to(self, finding: Finding, query: PackageQuery) -> tuple[Finding, bool]:
        """Returns the finding with the decisions applied, and whether they clear it. The claims are left unchanged."""
        verdict = self._verdict(finding, query.package.release)
        on_ratings = (self._by_reason.get(reason) for reason in ("severity-disagree", "cvss-disagree"))
        bands = (_band(finding, decision) for decision in on_ratings if decision)
        finding = replace(
            finding,
            verdict=finding.verdict if verdict is None or verdict == "unaffected" else verdict,
            band=next(filter(None, bands), finding.band),
            decisions=tuple(self._by_reason.values()),
        )
        return finding, verdict == "unaffected" or self.withdrawal is not None

    def _verdict(self, finding: Finding, release: str) -> Literal["affected", "unknown", "unaffected"] | None:
        """Returns the verdict once the overruled records are left out, or None if the decision does not change it."""
        followed = {claim.source for claim in self.followed_claims(finding.package, release)}
        speaking = [claim for claim in finding.claims if not claim.silent]
        preferred = [claim for claim in speaking if claim.source in followed]
        if any(claim.verdict == "affected" for claim in preferred):
            return "affected"
        clears = preferred and all(claim.verdict == "unaffected" and not claim.limited_to for claim in preferred)
        remaining = {
            claim.verdict
            for claim in speaking
            if not self.overrules(claim.source, claim.advisory_id, finding.package, release)
        }
        if not clears or "affected" in remaining:
            return None
        return "unknown" if "unknown" in remaining else "unaffected"


def _is_about(claim: Claim, package: str, release: str) -> bool:
    """Tells whether a claim is about this package, either in this release or in all releases.

    A claim about a variant of the release (`RELEASE:VARIANT`) counts as a claim about the release.
    """
    disputed = claim.disputed_version
    if not disputed or disputed.package.lower() != package.lower():
        return False
    return disputed.release == release or disputed.release.partition(":")[0] in ("", release)


def standing_decisions(catalog: Catalog, findings: Collection[Finding]) -> dict[str, StandingDecisions]:
    """Returns the decisions on the flaws of these findings, by the key of the flaw."""
    keys = {fold(finding.advisory_id) for finding in findings if finding.conflicts}
    return {
        key: StandingDecisions(decisions)
        for batch in (batched(keys, PAGE_SIZE) if keys and has_decisions(catalog) else ())
        for key, decisions in decisions_of(catalog, catalog.rows(batch).values()).items()
    }


def _band(finding: Finding, decision: Decision) -> str | None:
    """Returns the severity band that the decision gives the finding, or None to keep the finding's band.

    A distribution's rating of its own build is kept, unless the distribution was a side of the conflict.
    """
    sides = {claim.source for claim in decision.claims}
    if any(severity.decides and severity.source not in sides for severity in finding.severities):
        return None
    claims = decision.followed
    words = [claim.value for claim in claims if claim.basis == "word"]
    bands = [claim.value for claim in claims if claim.basis]
    bands += [band_of_score(cvss.score) for claim in claims if (cvss := claim.cvss) and cvss.system != "cvssv2"]
    return max(words or bands, key=BANDS.index, default=None)
