"""Tells whether a decision still applies. A decision is bound to the claims that it was made on."""

from collections.abc import Iterable

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.decision import Decision, State
from concelier_pipeline.model.linkset import Claim


def _claim_identity(claim: Claim) -> tuple[str, ...]:
    """Returns the parts of a claim that a decision is bound to.

    The observation id is left out, because any edit changes it. The disputed version is left out, because edits to
    other records may move it.
    """
    disputed = claim.disputed_version
    value = (disputed.package, disputed.release, claim.ranges_hash or "") if disputed else (claim.value,)
    return claim.source, claim.advisory_id, claim.scorer, *value


def fingerprint(claims: Iterable[Claim]) -> str:
    """Returns a short hash of the claims. A form carries the hash, so that nobody decides on unseen claims."""
    return sha256_hex(canonical_json(sorted(set(map(_claim_identity, claims)))))[:16]


def state_of(decision: Decision, claims: Iterable[Claim], at: str) -> State:
    """Returns the decision's state at the time `at`, given all the claims of its linkset.

    A new claim does not reopen the decision if it comes from a mirror and only repeats a known value.
    """
    if decision.withdrawal:
        return "withdrawn"
    if decision.expires_at and decision.expires_at <= at:
        return "expired"
    bound, values = set(map(_claim_identity, decision.claims)), {claim.value for claim in decision.claims}
    current = {_claim_identity(claim): claim for claim in claims if claim.reason == decision.reason}
    new_claims = (current[identity] for identity in current.keys() - bound)
    is_same = bound <= current.keys() and all(claim.relayed and claim.value in values for claim in new_claims)
    return "standing" if is_same else "reopened"
