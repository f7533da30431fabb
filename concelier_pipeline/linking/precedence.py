"""Orders a linkset's members by precedence. No member is hidden, and a newer member gets no advantage."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from concelier_pipeline.linking.ranges.narrowness import range_widths
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Place, Rule
from concelier_pipeline.model.policy import Policy

# The rules, in the order of the parts of the sort key.
_RULES: tuple[Rule, ...] = ("status", "rank", "range", "confidence", "lexical")
# A width is at most 1, so a member with no usable range comes after the members that have a range.
_NO_RANGE = Fraction(2)


def _widths(members: Sequence[ScopedMember]) -> list[Fraction]:
    entries = [m.specific.affected + (m.observation.general.affected if m.in_other_linkset else ()) for m in members]
    return [_NO_RANGE if share is None else share for share in range_widths(entries)]


def precedence(members: Sequence[ScopedMember], policy: Policy) -> tuple[Place, ...]:
    """Returns the members in order. Curators' records come last, and do not change the order of the others."""
    upstream = [member for member in members if not member.is_curated]
    if len(upstream) == len(members):
        return _ranked(members, policy)
    own = _ranked([member for member in members if member.is_curated], policy)
    if not upstream:
        return own
    *ahead, last = _ranked(upstream, policy)
    return (*ahead, Place(last.source, last.advisory_id, "rank"), *own)


def _ranked(members: Sequence[ScopedMember], policy: Policy) -> tuple[Place, ...]:
    if len(members) == 1:
        return (Place(members[0].observation.source, members[0].observation.advisory_id, None),)
    standings = [(not member.active, policy.rank_of(member.observation.source)) for member in members]
    # Range widths are costly because they need versions to be ordered. Only a tie in status and rank needs them.
    widths = _widths(members) if len(set(standings)) < len(members) else [_NO_RANGE] * len(members)
    keys = sorted(
        (*standing, width, -policy.confidence_of(record.source, record.confidence), (record.source, record.advisory_id))
        for standing, width, record in zip(standings, widths, (member.observation for member in members), strict=True)
    )
    places = [
        Place(*ahead[-1], next(rule for rule, a, b in zip(_RULES, ahead, behind, strict=True) if a != b))
        for ahead, behind in pairwise(keys)
    ]
    return (*places, Place(*keys[-1][-1], None))
