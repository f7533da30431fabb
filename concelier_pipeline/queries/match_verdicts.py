"""From the members' verdicts on one version to their linkset's."""

from collections.abc import Callable, Sequence

from concelier_pipeline.packages.verdicts import Claim, Judgement
from concelier_pipeline.queries.match_candidates import Candidate
from concelier_pipeline.queries.match_report import FindingVerdict, MatchClaim

_STRENGTH = {"unaffected": 1, "unknown": 2, "affected": 3}


def _strength(judgement: Judgement) -> int:
    return 0 if judgement.silent else _STRENGTH[judgement.verdict]


def claims_of(candidates: Sequence[Candidate], judge: Callable[[Claim], Judgement | None]) -> tuple[MatchClaim, ...]:
    """The candidates are of one linkset: for the package, and for its source package. The stronger verdict holds."""
    judged: dict[tuple[str, str], Judgement] = {}
    for candidate in candidates:
        for record, claim in candidate.claims.items():
            if (said := judge(claim)) and (record not in judged or _strength(said) > _strength(judged[record])):
                judged[record] = said
    return tuple(
        [
            MatchClaim(
                place.source,
                place.advisory_id,
                said.verdict,
                said.fixed,
                said.reason,
                said.silent,
                said.limited_to,
                said.case_folded,
                place.decided_by,
            )
            for place in candidates[0].outline.precedence
            if (said := judged.get((place.source, place.advisory_id)))
        ]
    )


def verdict_of(claims: Sequence[MatchClaim]) -> FindingVerdict | None:
    """None where all that speak agree that the version is not affected."""
    accusing = [claim for claim in claims if claim.verdict == "affected"]
    if len(accusing) == len(claims):
        return "affected" if claims else None
    # A source clears a version only if none of its records calls it affected or cannot be evaluated.
    doubting = {claim.source for claim in claims if claim.verdict != "unaffected" and not claim.silent}
    clearing = [claim for claim in claims if claim.verdict == "unaffected" and claim.source not in doubting]
    if accusing:
        return "disputed" if all(_is_answered(claim, clearing) for claim in accusing) else "affected"
    if doubting or not all(_is_answered(claim, clearing) for claim in claims if claim.silent):
        return "unknown"
    return None


def _is_answered(claim: MatchClaim, clearing: Sequence[MatchClaim]) -> bool:
    """To be unaffected inside one product or release says nothing of the package elsewhere."""
    return any(not other.limited_to or not set(other.limited_to).isdisjoint(claim.limited_to) for other in clearing)
