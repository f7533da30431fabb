"""What each conflict would change for a user, and so in which order conflicts deserve a look."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Claim, Consequence, Effect
from concelier_pipeline.model.severity import BANDS, band_of_score
from concelier_pipeline.packages.ranges.statements import named_versions

# A priority's digits, from the left: effect, how far apart, exploitation, and two for what breaks a tie.
LEAST_PRIORITY: dict[Effect, int] = {"verdict": 20_000, "band": 10_000, "nothing": 0}
_PER_STEP, _PER_EXPLOITATION = 1000, 100
_PLAIN_RELEASE = re.compile(r"v?[0-9.]+(?:\+incompatible|\.Final|\.RELEASE)?")
_SSVC_STEPS = {"active": 2, "poc": 1}


def consequences_of(claims: Sequence[Claim], members: Sequence[ScopedMember]) -> tuple[Consequence, ...]:
    by_reason = defaultdict(list)
    for claim in claims:
        by_reason[claim.reason].append(claim)
    found = [_consequence(reason, their_claims, members) for reason, their_claims in by_reason.items()]
    return tuple(sorted(found, key=lambda one: (-one.priority, one.reason)))


def _consequence(reason: str, claims: list[Claim], members: Sequence[ScopedMember]) -> Consequence:
    between = tuple(sorted({claim.scored_by or claim.source for claim in claims}))
    apart = _bands_apart(claims)
    effect: Effect = "band" if apart else "nothing"
    if reason == "range-disagree" or (reason == "status-disagree" and _would_clear_a_package(claims, members)):
        effect = "verdict"
    scores = (one.score or 0 for member in members for one in member.counted.severities)
    # A withdrawal often only retires a record. A mirror that lags behind its original is no second opinion.
    is_weak = len(between) == 1 or any(claim.value == "withdrawn" for claim in claims)
    steps = 1 if effect == "verdict" else apart
    if reason == "range-disagree":
        is_weak = not any(_is_about_a_fix(claim, members) for claim in claims)
        steps = int(any(_knows_the_branch(claim, members) for claim in claims if claim.verdict == "unaffected"))
    tie = 50 * (not is_weak) + 20 * (reason == "severity-disagree") + max(scores, default=0)
    priority = LEAST_PRIORITY[effect] + _PER_STEP * steps + _PER_EXPLOITATION * _exploitation(members) + tie
    return Consequence(reason, effect, apart, between, round(float(priority), 1))


def _is_about_a_fix(claim: Claim, members: Sequence[ScopedMember]) -> bool:
    """Whether to upgrade matters to more users than where a range starts, or than a pre-release does."""
    disputed = claim.disputed_version
    if not disputed or claim.verdict != "unaffected" or not _PLAIN_RELEASE.fullmatch(disputed.version):
        return False
    return bool(claim.product) or ("fixed", disputed.version) in _versions_named(claim, members)


def _knows_the_branch(claim: Claim, members: Sequence[ScopedMember]) -> bool:
    """A record that starts at version 8 clears version 7, but may only mean that 7 is not its concern."""
    majors = {_major(version) for _, version in _versions_named(claim, members)}
    disputed = claim.disputed_version
    return bool(claim.product or (disputed and any(major <= _major(disputed.version) for major in majors)))


def _major(version: str) -> int:
    return int(found[0]) if (found := re.search(r"[0-9]{1,9}", version)) else 0


def _versions_named(claim: Claim, members: Sequence[ScopedMember]) -> Iterator[tuple[str, str]]:
    return named_versions(next(one.specific.affected for one in members if one.observation_id == claim.observation_id))


def _bands_apart(claims: list[Claim]) -> int:
    """The widest span within one version of CVSS. A word is set against every band."""
    by_basis = defaultdict(set)
    for claim in claims:
        if claim.basis:
            by_basis[claim.basis].add(BANDS.index(claim.value))
        elif (cvss := claim.cvss) and cvss.system != "cvssv2":
            by_basis[cvss.system].add(BANDS.index(band_of_score(cvss.score)))
    words = by_basis.get("word", set())
    return max((max(bands | words) - min(bands | words) for bands in by_basis.values()), default=0)


def _would_clear_a_package(claims: list[Claim], members: Sequence[ScopedMember]) -> bool:
    """A record that is withdrawn as a duplicate does not deny the flaw."""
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
