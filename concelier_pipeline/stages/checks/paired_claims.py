"""Checks that a linkset's members support a range conflict between a product and a package.

It does not call the rule that raised the conflict.
"""

from collections.abc import Mapping

from concelier_pipeline.linking.ranges.products import Product, products_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.claim_values import DisputedVersion
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.statements import fixed_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of, sort_key

_SIDES = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}


def members_support_claims(claims: list[Claim], members: Mapping[str, ScopedMember]) -> bool:
    """Tells whether the members support these claims. All claims are on one version, and some come from products."""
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
    products = (product for product in products_of(member.specific) if product.name == claim.product)
    return {_verdict(scheme, product, version) for product in products}


def _verdict(scheme: str, product: Product, version: str) -> str | None:
    """Returns a product's verdict on a version. It is "unaffected" only if the product names that version as a fix."""
    if (asked := sort_key(scheme, version)) is None:
        return None
    says = timeline_of(scheme, product.entries).at(asked).says
    is_fix = any(sort_key(scheme, fix) == asked for fix in fixed_versions(product.entries))
    return "affected" if says == Says.AFFECTED else "unaffected" if is_fix and says != Says.UNKNOWN else None
