"""Whether a decision still applies: it is bound to the claims that it was made on."""

from collections.abc import Iterable

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.decision import Decision, State
from concelier_pipeline.model.linkset import Claim


def _substance(claim: Claim) -> tuple[str, ...]:
    """Not the observation's id, which any edit changes, nor the disputed version, which others' edits may move."""
    disputed = claim.disputed_version
    value = (disputed.package, disputed.release, claim.ranges_hash or "") if disputed else (claim.value,)
    return claim.source, claim.advisory_id, claim.scorer, *value


def fingerprint(claims: Iterable[Claim]) -> str:
    """For a form, so that nobody decides on claims that they have not seen."""
    return sha256_hex(canonical_json(sorted(set(map(_substance, claims)))))[:16]


def state_of(decision: Decision, claims: Iterable[Claim], at: str) -> State:
    """`claims` are all of the linkset's. A mirror that only repeats a known value is no new claim."""
    if decision.withdrawal:
        return "withdrawn"
    if decision.expires_at and decision.expires_at <= at:
        return "expired"
    bound, values = set(map(_substance, decision.claims)), {claim.value for claim in decision.claims}
    current = {_substance(claim): claim for claim in claims if claim.reason == decision.reason}
    newcomers = (current[substance] for substance in current.keys() - bound)
    is_same = bound <= current.keys() and all(claim.relayed and claim.value in values for claim in newcomers)
    return "standing" if is_same else "reopened"
