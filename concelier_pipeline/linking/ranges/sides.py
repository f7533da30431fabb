"""Gives the ranges from which each claim of a range conflict was derived."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from concelier_pipeline.linking.ranges.products import products_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.statements import by_package


class ClaimedRanges(NamedTuple):
    claim: Claim
    member: ScopedMember
    # The member's entries for the disputed package, or for the product that is paired with that package.
    entries: Sequence[Affected]


class RangeSides(NamedTuple):
    """Holds the two sides of the dispute over one version of one package."""

    key: str
    version: str
    affected: list[ClaimedRanges]
    unaffected: list[ClaimedRanges]

    def without_products(self) -> "RangeSides | None":
        """Returns the sides that a match of the package shows, or None if only a product disputes the version."""
        affected = [side for side in self.affected if not side.claim.product]
        sources = {side.claim.source for side in affected}
        unaffected = [side for side in self.unaffected if not (side.claim.product or side.claim.source in sources)]
        return self._replace(affected=affected, unaffected=unaffected) if affected and unaffected else None


def range_sides(claims: Iterable[Claim], members: Sequence[ScopedMember]) -> Iterator[RangeSides]:
    by_version = defaultdict(list)
    for claim in claims:
        if disputed := claim.disputed_version:
            by_version[disputed].append(claim)
    by_id = {member.observation_id: member for member in members}
    claimants = {claim.observation_id for of_version in by_version.values() for claim in of_version}
    packages = {name: by_package(by_id[name].specific.affected) for name in claimants}
    keys = {
        entry.purl or entry.package or key: key
        for of_member in packages.values()
        for (key, _), entries in of_member.items()
        for entry in entries
    }
    for disputed, of_version in by_version.items():
        sides = RangeSides(keys.get(disputed.package, ""), disputed.version, [], [])
        for claim in of_version:
            member = by_id[claim.observation_id]
            entries = packages[claim.observation_id].get((sides.key, disputed.release), [])
            side = ClaimedRanges(claim, member, _of_product(member, claim) if claim.product else entries)
            (sides.affected if claim.verdict == "affected" else sides.unaffected).append(side)
        yield sides


def _of_product(member: ScopedMember, claim: Claim) -> list[Affected]:
    products = (product for product in products_of(member.specific) if product.name == claim.product)
    return [entry for product in products if product.author == claim.scorer for entry in product.entries]
