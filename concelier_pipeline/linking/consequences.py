"""Works out what each conflict would change for a user, and from that the conflict's priority for review."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from concelier_pipeline.linking.ranges.disputed_versions import release_after
from concelier_pipeline.linking.ranges.sides import range_sides
from concelier_pipeline.linking.ranges.weight import weight_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Caveat, Claim, Consequence, Effect
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.packages.versions.schemes import scheme_of

# A priority has five digits. The first two give the effect and a step within that effect, and the third gives the
# level of exploitation. The last two digits break ties.
LEAST_PRIORITY: dict[Effect, int] = {"verdict": 20_000, "fix": 15_000, "band": 10_000, "nothing": 0}
_PER_STEP, _PER_EXPLOITATION = 1000, 100
_SSVC_STEPS = {"active": 2, "poc": 1}
# The steps of a conflict over versions or packages.
_DOUBTFUL, _ORDINARY, _URGENT = range(3)
_FIRST_YEAR, _MOST_YEARS = 2000, 39

_REPLACED = re.compile(r"\bduplicat|\bConsultIDs?: *CVE-", re.IGNORECASE)
_DENIED = re.compile(
    r"\bwithdrawn\b[^\n]{0,300}?\b(?:not (?:an? |considered an? )?(?:valid )?(?:security|vulnerab)|false positive)",
    re.IGNORECASE,
)


class _Rank(NamedTuple):
    effect: Effect
    step: int
    caveat: Caveat | None = None


def consequences_of(claims: Sequence[Claim], members: Sequence[ScopedMember]) -> tuple[Consequence, ...]:
    by_reason = defaultdict(list)
    for claim in claims:
        by_reason[claim.reason].append(claim)
    found = [_consequence(reason, their_claims, members) for reason, their_claims in by_reason.items()]
    return tuple(sorted(found, key=lambda consequence: (-consequence.priority, consequence.reason)))


def _consequence(reason: str, claims: list[Claim], members: Sequence[ScopedMember]) -> Consequence:
    between = tuple(sorted({claim.scored_by or claim.source for claim in claims}))
    apart = _bands_apart(claims)
    exploitation = _exploitation(members)
    if reason == "range-disagree":
        rank = _rank_of_ranges(claims, members, is_exploited=exploitation >= _SSVC_STEPS["active"])
    elif reason == "status-disagree":
        rank = _rank_of_status(claims, members)
    elif reason == "package-disagree":
        rank = _Rank("verdict", _URGENT)
    else:
        rank = _Rank("band" if apart else "nothing", apart)
    score = max((severity.score or 0 for member in members for severity in member.counted.severities), default=0)
    if rank.effect in ("verdict", "fix"):
        # The newer a flaw is, the likelier it is that people still run the disputed versions.
        tie = _years(members) + score
    else:
        # A mirror that lags behind its original is not an independent source that disagrees. Neither is a record that
        # was withdrawn without denying the flaw.
        is_weak = len(between) == 1 or rank.caveat is not None
        tie = 50 * (not is_weak) + 20 * (reason == "severity-disagree") + score
    priority = LEAST_PRIORITY[rank.effect] + _PER_STEP * rank.step + _PER_EXPLOITATION * exploitation + tie
    return Consequence(reason, rank.effect, apart, between, round(float(priority), 1), rank.caveat)


def _rank_of_ranges(claims: list[Claim], members: Sequence[ScopedMember], is_exploited: bool) -> _Rank:
    """Ranks a range conflict by the disputed version that matters most to users.

    A dispute with a product changes no match, so it comes later.
    """
    disputes = list(range_sides(claims, members))
    weights = [weight_of(sides) for dispute in disputes if (sides := dispute.without_products())]
    if not weights:
        if any(release_after(scheme_of(dispute.key), dispute.version) is None for dispute in disputes):
            return _Rank("fix", _ORDINARY)
        return _Rank("fix", _DOUBTFUL)
    if all(weight.caveat for weight in weights):
        return _Rank("verdict", _DOUBTFUL, weights[0].caveat)
    return _Rank("verdict", _URGENT if is_exploited or any(w.is_about_a_fix for w in weights) else _ORDINARY)


def _rank_of_status(claims: list[Claim], members: Sequence[ScopedMember]) -> _Rank:
    retracted = {claim.observation_id for claim in claims if claim.value != "active"}
    if not any(_denies_the_flaw(member.observation) for member in members if member.observation_id in retracted):
        return _Rank("nothing", 0, "retired")
    entries = [entry for member in members for entry in member.counted.affected if entry.status == "affected"]
    if any(entry.key for entry in entries):
        return _Rank("verdict", _URGENT)
    return _Rank("verdict", _ORDINARY) if any(entry.cpes for entry in entries) else _Rank("nothing", 0)


def _denies_the_flaw(record: Observation) -> bool:
    """Tells whether a withdrawn or rejected record says that there is no such flaw.

    A CVE's rejection says so, unless it points to another CVE. A database's withdrawal only retires the database's own
    entry, unless it gives that reason, as in "withdrawn because it is not a vulnerability".
    """
    text = f"{record.title or ''}\n{record.description or ''}"
    return not _REPLACED.search(text) if record.status == "rejected" else bool(_DENIED.search(text))


def _years(members: Sequence[ScopedMember]) -> int:
    """Returns how many years after 2000 the flaw was first published."""
    first = min(filter(None, (member.observation.published_at for member in members)), default=None)
    return min(max(int(first[:4]) - _FIRST_YEAR, 0), _MOST_YEARS) if first else 0


def _bands_apart(claims: list[Claim]) -> int:
    """Returns the greatest distance, in bands, between claims within one version of CVSS.

    A severity word is compared with the bands of every version.
    """
    by_basis = defaultdict(set)
    for claim in claims:
        if claim.basis:
            by_basis[claim.basis].add(BANDS.index(claim.value))
        elif (cvss := claim.cvss) and cvss.system != "cvssv2":
            by_basis[cvss.system].add(BANDS.index(band_of_score(cvss.score)))
    words = by_basis.get("word", set())
    return max((max(bands | words) - min(bands | words) for bands in by_basis.values()), default=0)


def _exploitation(members: Sequence[ScopedMember]) -> int:
    if any(member.observation.known_exploited for member in members):
        return 3
    signs = (sign for member in members for sign in member.counted.exploitation)
    return max(
        (2 if sign.system == "kev" else _SSVC_STEPS.get(sign.exploitation or "", 0) for sign in signs), default=0
    )
