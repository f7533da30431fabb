"""Works out what each conflict would change for a user, and from that the conflict's priority for review."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Claim, Consequence, Effect
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.packages.ranges.statements import named_versions

# A priority has five digits. From the left, they give the effect, how far apart the sides are, and the level of
# exploitation. The last two digits break ties.
LEAST_PRIORITY: dict[Effect, int] = {"verdict": 20_000, "band": 10_000, "nothing": 0}
_PER_STEP, _PER_EXPLOITATION = 1000, 100
_PLAIN_RELEASE = re.compile(r"v?[0-9.]+(?:\+incompatible|\.Final|\.RELEASE)?")
_SSVC_STEPS = {"active": 2, "poc": 1}


def consequences_of(claims: Sequence[Claim], members: Sequence[ScopedMember]) -> tuple[Consequence, ...]:
    by_reason = defaultdict(list)
    for claim in claims:
        by_reason[claim.reason].append(claim)
    found = [_consequence(reason, their_claims, members) for reason, their_claims in by_reason.items()]
    return tuple(sorted(found, key=lambda consequence: (-consequence.priority, consequence.reason)))


def _consequence(reason: str, claims: list[Claim], members: Sequence[ScopedMember]) -> Consequence:
    between = tuple(sorted({claim.scored_by or claim.source for claim in claims}))
    apart = _bands_apart(claims)
    effect: Effect = "band" if apart else "nothing"
    if reason == "range-disagree" or (reason == "status-disagree" and _would_clear_a_package(claims, members)):
        effect = "verdict"
    scores = (severity.score or 0 for member in members for severity in member.counted.severities)
    # A conflict is weak if a side is a withdrawal, which often only retires a record. It is also weak if all sides come
    # from one party, because a mirror that lags behind its original is no second opinion.
    is_weak = len(between) == 1 or any(claim.value == "withdrawn" for claim in claims)
    steps = 1 if effect == "verdict" else apart
    if reason == "range-disagree":
        is_weak = not any(_is_about_a_fix(claim, members) for claim in claims)
        steps = int(any(_covers_disputed_branch(claim, members) for claim in claims if claim.verdict == "unaffected"))
    tie = 50 * (not is_weak) + 20 * (reason == "severity-disagree") + max(scores, default=0)
    priority = LEAST_PRIORITY[effect] + _PER_STEP * steps + _PER_EXPLOITATION * _exploitation(members) + tie
    return Consequence(reason, effect, apart, between, round(float(priority), 1))


def _is_about_a_fix(claim: Claim, members: Sequence[ScopedMember]) -> bool:
    """Tells whether the claim names the disputed version as a fix, and that version is not a pre-release.

    A dispute about whether to upgrade matters to more users than one about the start of a range or a pre-release.
    """
    disputed = claim.disputed_version
    if not disputed or claim.verdict != "unaffected" or not _PLAIN_RELEASE.fullmatch(disputed.version):
        return False
    return bool(claim.product) or ("fixed", disputed.version) in _versions_named(claim, members)


def _covers_disputed_branch(claim: Claim, members: Sequence[ScopedMember]) -> bool:
    """Tells whether the claim is about a product, or its record names the disputed major version or an earlier one.

    A record whose range starts at version 8 calls version 7 unaffected, but may only mean that it does not cover 7.
    """
    majors = {_major(version) for _, version in _versions_named(claim, members)}
    disputed = claim.disputed_version
    return bool(claim.product or (disputed and any(major <= _major(disputed.version) for major in majors)))


def _major(version: str) -> int:
    return int(found[0]) if (found := re.search(r"[0-9]{1,9}", version)) else 0


def _versions_named(claim: Claim, members: Sequence[ScopedMember]) -> Iterator[tuple[str, str]]:
    return named_versions(
        next(member.specific.affected for member in members if member.observation_id == claim.observation_id)
    )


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


def _would_clear_a_package(claims: list[Claim], members: Sequence[ScopedMember]) -> bool:
    """Tells whether believing the withdrawn or rejected records would make some package or product unaffected.

    A record that is withdrawn as a duplicate does not deny the flaw, so it does not count.
    """
    retracted = {claim.observation_id for claim in claims if claim.value != "active"}
    titles = (member.observation.title or "" for member in members if member.observation_id in retracted)
    denied = not all(title.lower().startswith("duplicate") for title in titles)
    return denied and any(entry.key or entry.cpes for member in members for entry in member.counted.affected)


def _exploitation(members: Sequence[ScopedMember]) -> int:
    if any(member.observation.known_exploited for member in members):
        return 3
    signs = (sign for member in members for sign in member.counted.exploitation)
    return max(
        (2 if sign.system == "kev" else _SSVC_STEPS.get(sign.exploitation or "", 0) for sign in signs), default=0
    )
