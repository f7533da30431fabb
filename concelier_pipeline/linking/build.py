"""Builds a linkset from its members."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET

from concelier_pipeline.linking import facts
from concelier_pipeline.linking.conflicts import ConflictInput, find_conflicts
from concelier_pipeline.linking.consequences import consequences_of
from concelier_pipeline.linking.precedence import precedence
from concelier_pipeline.linking.ranges.pairing import pairs_of
from concelier_pipeline.linking.scope import ScopedMember, scope
from concelier_pipeline.linking.scorers import Parties
from concelier_pipeline.linking.voices import voices_of
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import (
    Linkset,
    Member,
    Normalized,
    PackageRange,
    Provenance,
    Relationship,
    Score,
)
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.severity import BANDS, bands_of, highest_band
from concelier_pipeline.packages.databases import ecosystems_of

# Raise this when the same observations would give other linksets: every store then rebuilds at its next run.
RULES_VERSION = 4


class LinkedObservation(NamedTuple):
    """A current observation, with the ids of all its linksets."""

    observation_id: str
    content_hash: str
    observation: Observation
    linkset_ids: tuple[str, ...]
    # The observation's own id and its aliases, folded, without CVEs.
    ids: tuple[str, ...]


class LinksetInput(NamedTuple):
    """Holds everything that one linkset is built from. The order of the lists does not matter."""

    key: str
    observations: list[LinkedObservation]
    # The relationships from other observations to this linkset's ids, and this linkset's `duplicate` relationships in
    # both directions.
    inbound: list[Relationship]
    # The ids of the observations that are members only because of a curator's link.
    held_by_links: frozenset[str] = frozenset()


class Built(NamedTuple):
    linkset: Linkset
    observations: list[LinkedObservation]
    members: list[ScopedMember]
    scene: ConflictInput


def build(linkset_input: LinksetInput, policy: Policy) -> Built:
    key = linkset_input.key
    observations = sorted(
        linkset_input.observations, key=lambda linked: (linked.observation.source, linked.observation.advisory_id)
    )
    members = scope(
        key,
        [(linked.observation_id, linked.observation, len(linked.linkset_ids) > 1) for linked in observations],
        linkset_input.held_by_links,
    )
    # A curator's record is no side of a conflict, and gives the flaw no name.
    upstream = [member for member in members if not member.is_curated]
    scene = ConflictInput(upstream, voices_of(upstream), Parties(upstream), pairs_of(upstream))
    places = precedence(members, policy)
    conflicts, claims = find_conflicts(scene)
    records = [member.observation for member in upstream if not member.in_other_linkset]
    names = {member.observation.advisory_id for member in upstream}.union(*(record.aliases for record in records))
    outbound = [
        Relationship(kind, record.advisory_id, target)
        for record in records
        for kind, targets in (("upstream", record.upstream), ("related", record.related))
        for target in targets
    ]
    covered = {
        linkset_id
        for linked, member in zip(observations, members, strict=True)
        if member.bundle and not member.in_other_linkset
        for linkset_id in linked.linkset_ids
    }
    covers = tuple(sorted([linkset_id for linkset_id in covered if fold(linkset_id) != key]))
    linkset = Linkset(
        advisory_id=key
        if is_cve(key)
        else min(linkset_id for linked in observations for linkset_id in linked.linkset_ids if fold(linkset_id) == key),
        source=places[0].source,
        title=facts.title_of(members, places),
        known_exploited=any(member.observation.known_exploited for member in members),
        aliases=tuple(sorted([name for name in names if fold(name) != key and not is_cve(name)])),
        observations=tuple([linked.observation_id for linked in observations]),
        members=tuple([_member(member, policy) for member in members]),
        precedence=places,
        normalized=_normalized(members),
        conflicts=conflicts,
        claims=claims,
        covers=covers,
        relationships=tuple(sorted({*outbound, *linkset_input.inbound})),
        provenance=Provenance(tuple([linked.content_hash for linked in observations])),
        kind=facts.kind_of(key, upstream or members, covers),
        cna=facts.cna_of(members),
        ecosystems=ecosystems_of(entry for member in members for entry in member.counted.affected),
        scorers=tuple(dict.fromkeys(facts.scorers(members, scene.parties))),
        weaknesses=tuple(dict.fromkeys(facts.weaknesses(members))),
        exploitation=tuple(dict.fromkeys(facts.exploitation(members))),
        fix_commits=tuple(dict.fromkeys(facts.fixes(members))),
        pairings=tuple([pair.stated for pair in scene.pairs]),
        consequences=consequences_of(claims, upstream),
    )
    return Built(linkset, observations, members, scene)


def _member(member: ScopedMember, policy: Policy) -> Member:
    observation = member.observation
    severities = member.counted.severities
    scorers = {severity.scorer for severity in severities}
    bands = {band for scorer in scorers for band in bands_of([s for s in severities if s.scorer == scorer])}
    ordered = tuple(sorted(bands, key=BANDS.index))
    of_packages = {severity for entry in member.counted.affected for severity in entry.severities}
    highest = highest_band([severity for severity in severities if severity not in of_packages])
    return Member(
        observation_id=member.observation_id,
        source=observation.source,
        advisory_id=observation.advisory_id,
        status=observation.status,
        bundle=member.bundle,
        published_at=observation.published_at,
        modified_at=observation.modified_at,
        confidence=float(policy.confidence_of(observation.source, observation.confidence)),
        bands=ordered,
        highest_band=UNSET if highest == (ordered[-1] if ordered else None) else highest,
        tags=observation.cve_tags or UNSET,
        linked=member.is_linked or UNSET,
    )


def _normalized(members: Sequence[ScopedMember]) -> Normalized:
    purls: set[str] = set()
    versions: set[str] = set()
    ranges: list[PackageRange] = []
    scores: set[Score] = set()
    for member in members:
        observation = member.observation
        for entry in member.counted.affected:
            if entry.purl:
                purls.add(entry.purl)
            if entry.status == "affected":
                versions.update(entry.versions)
            name = None if entry.purl else entry.package
            ranges += [
                PackageRange(
                    observation.source, r.type, r.events, entry.purl, name, entry.release, r.repo, entry.status
                )
                for r in entry.ranges
            ]
        scores.update(
            Score(observation.source, observation.advisory_id, s.system, float(s.score), s.vector, s.scorer)
            for s in member.counted.severities
            if s.score is not None
        )
    return Normalized(
        tuple(sorted(purls)),
        tuple(sorted(versions)),
        _distinct_ranges(ranges),
        tuple(sorted(scores, key=lambda s: (s.source, s.advisory_id, s.scorer, s.system, s.score, s.vector or ""))),
    )


def _distinct_ranges(ranges: list[PackageRange]) -> tuple[PackageRange, ...]:
    """Drops repeated ranges. The rest stay in their sources' order, because the order has meaning in CVE 5."""
    return tuple(
        {canonical_json(package_range): package_range for package_range in ranges}.values()
        if len(ranges) > 1
        else ranges
    )
