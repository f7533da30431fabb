"""Where a linkset's members disagree. Each rule gives the claims of its conflict, or none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from concelier_pipeline.linking.references import comparable
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.claim_values import CvssValue, DisputedVersion
from concelier_pipeline.model.linkset import FIELD_OF_REASON, Claim, Conflict, Reason
from concelier_pipeline.model.observation import Severity
from concelier_pipeline.model.severity import bands_of
from concelier_pipeline.packages.disputes import find_disputes
from concelier_pipeline.packages.statements import by_package


class Voice(NamedTuple):
    """One scorer in one active observation."""

    member: ScopedMember
    scorer: str
    severities: list[Severity]


class StatedValue(NamedTuple):
    """One side of a conflict, as a rule finds it."""

    member: ScopedMember
    value: str | CvssValue | DisputedVersion
    scorer: str = ""
    verdict: str | None = None


class Rating(NamedTuple):
    """One voice's base vectors and scores within one major CVSS version."""

    vectors: frozenset[str]
    scores: frozenset[float]

    def contradicts(self, other: "Rating") -> bool:
        if self.vectors and other.vectors:
            return self.vectors.isdisjoint(other.vectors)
        return self.scores.isdisjoint(other.scores)


def voices_of(members: Sequence[ScopedMember]) -> list[Voice]:
    voices = []
    for member in members:
        if member.active:
            by_scorer = defaultdict(list)
            for severity in member.specific.severities:
                by_scorer[severity.scorer].append(severity)
            voices += [Voice(member, scorer, severities) for scorer, severities in by_scorer.items()]
    return voices


def rating_of(voice: Voice, system: str) -> Rating | None:
    vectors, scores = set(), set()
    for severity in voice.severities:
        if severity.system == system and severity.score is not None:
            scores.add(severity.score)
            if severity.base_vector:
                vectors.add(severity.base_vector)
    return Rating(frozenset(vectors), frozenset(scores)) if scores else None


def _severity(members: Sequence[ScopedMember], voices: list[Voice]) -> Iterator[StatedValue]:
    """Two voices share no band."""
    banded = [(voice, frozenset(bands)) for voice in voices if (bands := bands_of(voice.severities))]
    if any(a.isdisjoint(b) for a, b in combinations({bands for _, bands in banded}, 2)):
        yield from (StatedValue(voice.member, band, voice.scorer) for voice, bands in banded for band in bands)


def _cvss(members: Sequence[ScopedMember], voices: list[Voice]) -> Iterator[StatedValue]:
    """Within one major version, two voices share no base vector, or no score where one has no vector."""
    for system in {severity.system for voice in voices for severity in voice.severities} - {"label"}:
        ratings = {rating for voice in voices if (rating := rating_of(voice, system))}
        if not any(a.contradicts(b) for a, b in combinations(ratings, 2)):
            continue
        scored = [(v, s) for v in voices for s in v.severities if s.system == system and s.score is not None]
        # One vector is one value, though its voices may differ in minor version or in the score they state.
        by_text = sorted((severity for _, severity in scored), key=lambda severity: str(_cvss_value(severity)))
        spelling = {severity.base_vector: _cvss_value(severity) for severity in by_text}
        for voice, severity in scored:
            value = spelling[severity.base_vector] if severity.base_vector else _cvss_value(severity)
            yield StatedValue(voice.member, value, voice.scorer)


def _cvss_value(severity: Severity) -> CvssValue:
    score, major = severity.score or 0, severity.system[-1]
    if not severity.base_vector:
        return CvssValue(score, major)
    minor = "1" if severity.system == "cvssv3" and "CVSS:3.0" not in (severity.vector or "") else "0"
    return CvssValue(score, f"{major}.{minor}", tuple(severity.base_vector.split("/")))


def _references(members: Sequence[ScopedMember], voices: list[Voice]) -> Iterator[StatedValue]:
    """Two or more active members have references, and one shares none with the rest."""
    citing = [member for member in members if member.active and member.specific.references]
    if len(citing) < 2:
        return
    cited = [(m, {address: url for url in m.specific.references if (address := comparable(url))}) for m in citing]
    cited = [(member, urls) for member, urls in cited if urls]
    citations = Counter(address for _, urls in cited for address in urls)
    for member, urls in cited:
        if len(cited) > 1 and all(citations[address] == 1 for address in urls):
            yield from (StatedValue(member, url) for url in urls.values())


def _status(members: Sequence[ScopedMember], voices: list[Voice]) -> Iterator[StatedValue]:
    """All of one source's members are withdrawn or rejected, while another source has an active one."""
    active = {member.observation.source for member in members if member.active}
    retracted = [
        m for m in members if not m.active and not m.observation.converted and m.observation.source not in active
    ]
    if active and retracted:
        yield from (StatedValue(m, m.observation.status) for m in (*retracted, *(m for m in members if m.active)))


def _ranges(members: Sequence[ScopedMember], voices: list[Voice]) -> Iterator[StatedValue]:
    """For one package and release, two sources give opposite verdicts on a version that some member names."""
    by_source = defaultdict(list)
    for member in members:
        if member.active and member.specific.affected:
            by_source[member.observation.source].append(member)
    if len(by_source) < 2:
        return
    disputes = find_disputes({name: [m.specific.affected for m in of_source] for name, of_source in by_source.items()})
    naming = defaultdict(list)
    for source, of_source in by_source.items() if disputes else ():
        for member in of_source:
            for package, entries in by_package(member.specific.affected).items():
                naming[source, *package].append((member, entries))
    for dispute in disputes:
        version = DisputedVersion(dispute.package, dispute.version, dispute.release)
        for verdict, sources in (("affected", dispute.affected), ("unaffected", dispute.unaffected)):
            for member, entries in (one for source in sources for one in naming[source, dispute.key, dispute.release]):
                if dispute.verdict_of(entries) == verdict:
                    yield StatedValue(member, version, verdict=verdict)


_RULES: dict[Reason, Callable[[Sequence[ScopedMember], list[Voice]], Iterator[StatedValue]]] = {
    "cvss-disagree": _cvss,
    "range-disagree": _ranges,
    "reference-disagree": _references,
    "severity-disagree": _severity,
    "status-disagree": _status,
}


def find_conflicts(
    members: Sequence[ScopedMember], voices: list[Voice]
) -> tuple[tuple[Conflict, ...], tuple[Claim, ...]]:
    conflicts: list[Conflict] = []
    claims: list[Claim] = []
    if len(members) > 1 or len(voices) > 1:
        for reason, rule in _RULES.items():
            if found := {_claim(reason, stated) for stated in rule(members, voices)}:
                conflicts.append(Conflict(FIELD_OF_REASON[reason], reason, tuple(sorted({c.value for c in found}))))
                claims += sorted(found, key=lambda c: (c.value, c.source, c.advisory_id, c.scorer, c.verdict or ""))
    return tuple(conflicts), tuple(claims)


def _claim(reason: Reason, stated: StatedValue) -> Claim:
    return Claim(
        reason=reason,
        value=str(stated.value),
        observation_id=stated.member.observation_id,
        source=stated.member.observation.source,
        advisory_id=stated.member.observation.advisory_id,
        scorer=stated.scorer,
        verdict=stated.verdict,
    )
