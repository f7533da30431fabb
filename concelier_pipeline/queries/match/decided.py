"""Findings, once the tenant's decisions are followed."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.queries.match.report import Finding
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions, standing
from concelier_pipeline.store.protocol import PAGE_SIZE


def standing_decisions(catalog: Catalog, findings: Collection[Finding]) -> dict[str, dict[str, Decision]]:
    """By the key of the flaw, and then by reason."""
    keys = {fold(finding.advisory_id) for finding in findings if finding.conflicts}
    return {
        key: standing(decisions)
        for batch in (batched(keys, PAGE_SIZE) if keys and has_decisions(catalog) else ())
        for key, decisions in decisions_of(catalog, catalog.rows(batch).values()).items()
    }


def followed(finding: Finding, by_reason: Mapping[str, Decision]) -> tuple[Finding, bool]:
    """The finding, and whether it is cleared. Its claims all stay as they are."""
    on_range, on_status = by_reason.get("range-disagree"), by_reason.get("status-disagree")
    verdict = _verdict(finding, on_range) if on_range else None
    bands = (
        _band(finding, by_reason[reason]) for reason in ("severity-disagree", "cvss-disagree") if reason in by_reason
    )
    finding = replace(
        finding,
        verdict="affected" if verdict == "affected" else finding.verdict,
        band=next(filter(None, bands), finding.band),
        decisions=tuple(by_reason.values()),
    )
    statuses = {claim.value for claim in on_status.followed} if on_status else set()
    return finding, verdict == "unaffected" or bool(statuses and "active" not in statuses)


def _verdict(finding: Finding, decision: Decision) -> str | None:
    """Only for the packages that were in dispute, and where the source does speak of this version."""
    disputed = {version.package.lower() for claim in decision.claims if (version := claim.disputed_version)}
    if finding.package.lower() not in disputed:
        return None
    claims = [claim for claim in finding.claims if claim.source == decision.prefer and not claim.silent]
    if any(claim.verdict == "affected" for claim in claims):
        return "affected"
    clears = claims and all(claim.verdict == "unaffected" and not claim.limited_to for claim in claims)
    doubting = (claim for claim in finding.claims if claim.verdict != "unaffected" and not claim.silent)
    return (
        "unaffected" if clears and all(decision.was_made_on(one.source, one.advisory_id) for one in doubting) else None
    )


def _band(finding: Finding, decision: Decision) -> str | None:
    """A distribution's rating of its own build stands, unless it was one of the sides."""
    sides = {claim.source for claim in decision.claims}
    if any(one.decides and one.source not in sides for one in finding.severities):
        return None
    claims = decision.followed
    words = [claim.value for claim in claims if claim.basis == "word"]
    bands = [claim.value for claim in claims if claim.basis]
    bands += [band_of_score(cvss.score) for claim in claims if (cvss := claim.cvss) and cvss.system != "cvssv2"]
    return max(words or bands, key=BANDS.index, default=None)
