"""Reads a range conflict between a product and a package back against its members, by plain comparisons."""

from collections.abc import Mapping

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.claim_values import DisputedVersion
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.packages.affected_versions import AffectedVersions
from concelier_pipeline.packages.products import Interval, products_of
from concelier_pipeline.packages.timeline import Says
from concelier_pipeline.packages.versions import scheme_of, sort_key

_SIDES = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}


def bears_out(claims: list[Claim], members: Mapping[str, ScopedMember]) -> bool:
    """For the claims on one version, of which some are by products."""
    disputed = DisputedVersion.parse(claims[0].value)
    entries = [entry for member in members.values() for entry in member.specific.affected]
    key = next((entry.key for entry in entries if entry.purl == disputed.package), None)
    if not key or {claim.verdict for claim in claims} != {*_SIDES.values()} or all(claim.product for claim in claims):
        return False
    return all(
        claim.verdict in _verdicts(members[claim.observation_id], claim, key, disputed.version) for claim in claims
    )


def _verdicts(member: ScopedMember, claim: Claim, key: str, version: str) -> set[str | None]:
    scheme = scheme_of(key)
    if not member.active:
        return set()
    if not claim.product:
        entries = [entry for entry in member.specific.affected if entry.key == key and not entry.release]
        return {_SIDES.get(AffectedVersions(scheme, entries).says(version).says)}
    products = (one for one in products_of(member.specific) if one.name == claim.product)
    return {_verdict(scheme, product.intervals or (), version) for product in products}


def _verdict(scheme: str, intervals: tuple[Interval, ...], version: str) -> str | None:
    """A product clears only the very version that it names as a fix."""
    asked, is_fix = sort_key(scheme, version), False
    for interval in intervals:
        start, end = (sort_key(scheme, text) if text else None for text in interval[:2])
        if asked is None or end is None:
            return None
        is_past_start = start is None or start < asked or (start == asked and interval.includes_start)
        if is_past_start and (asked < end or (asked == end and interval.includes_end)):
            return "affected"
        is_fix |= asked == end
    return "unaffected" if is_fix else None
