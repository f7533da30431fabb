"""The tables that are made from linksets. Each has its columns, and then the function that gives its lines."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import FIELD_OF_REASON, Linkset
from concelier_pipeline.model.severity import band_of_score
from concelier_pipeline.model.shapes import Band, Time
from concelier_pipeline.queries.tables.intervals import intervals
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack_linkset

_LINKSETS_AT_ONCE = 200


def _each_linkset(catalog: Catalog) -> Iterator[Linkset]:
    return (unpack_linkset(row.body) for page in catalog.pages() for row in page)


class LinksetLine(NamedTuple):
    linkset: str
    source: str
    title: str | None
    known_exploited: bool
    bundle: bool
    members: int
    conflicts: int
    severity: float | None
    published_at: Time
    modified_at: Time


def linkset_lines(catalog: Catalog) -> Iterator[LinksetLine]:
    for row in (row for page in catalog.pages() for row in page):
        linkset = unpack_linkset(row.body)
        yield LinksetLine(
            linkset=linkset.advisory_id,
            source=linkset.source,
            title=linkset.title,
            known_exploited=linkset.known_exploited,
            bundle=bool(linkset.covers),
            members=len(linkset.members),
            conflicts=len(linkset.conflicts),
            severity=row.severity,
            published_at=row.published_at,
            modified_at=row.modified_at,
        )


class MemberLine(NamedTuple):
    linkset: str
    observation_id: str
    source: str
    advisory_id: str
    status: str
    bundle: bool
    position: int
    decided_by: str | None
    confidence: float
    band: Band
    published_at: Time
    modified_at: Time


def member_lines(catalog: Catalog) -> Iterator[MemberLine]:
    for linkset in _each_linkset(catalog):
        members = {(member.source, member.advisory_id): member for member in linkset.members}
        for position, place in enumerate(linkset.precedence, 1):
            member = members[place.source, place.advisory_id]
            yield MemberLine(
                linkset=linkset.advisory_id,
                observation_id=member.observation_id,
                source=member.source,
                advisory_id=member.advisory_id,
                status=member.status,
                bundle=member.bundle,
                position=position,
                decided_by=place.decided_by,
                confidence=member.confidence,
                band=member.bands[-1] if member.bands else None,
                published_at=member.published_at,
                modified_at=member.modified_at,
            )


class ScoreLine(NamedTuple):
    linkset: str
    source: str
    advisory_id: str
    bundle: bool
    scorer: str | None
    system: str
    score: float
    band: Band
    vector: str | None


def score_lines(catalog: Catalog) -> Iterator[ScoreLine]:
    for linkset in _each_linkset(catalog):
        bundles = {(member.source, member.advisory_id) for member in linkset.members if member.bundle}
        for score in linkset.normalized.severities:
            yield ScoreLine(
                linkset=linkset.advisory_id,
                source=score.source,
                advisory_id=score.advisory_id,
                bundle=(score.source, score.advisory_id) in bundles,
                scorer=score.scorer or None,
                system=score.system,
                score=score.score,
                band=None if score.system == "cvssv2" else band_of_score(score.score),
                vector=score.vector,
            )


class RangeLine(NamedTuple):
    linkset: str
    source: str
    advisory_id: str
    purl: str | None
    package: str | None
    release: str | None
    type: str
    repo: str | None
    status: str
    start: str | None
    start_kind: str | None
    end: str | None
    end_kind: str | None
    text: str | None


def range_lines(catalog: Catalog) -> Iterator[RangeLine]:
    """From the members, since a linkset's own ranges name neither their record nor their package's version order."""
    ranged = (linkset for linkset in _each_linkset(catalog) if linkset.normalized.ranges)
    for linksets in batched(ranged, _LINKSETS_AT_ONCE):
        observations = load_observations(catalog.store, {member for one in linksets for member in one.observations})
        for linkset in linksets:
            yield from dict.fromkeys(
                RangeLine(
                    linkset=linkset.advisory_id,
                    source=member.observation.source,
                    advisory_id=member.observation.advisory_id,
                    purl=entry.purl,
                    package=entry.package or next(iter(entry.cpes), None),
                    release=entry.release or None,
                    type=span.type,
                    repo=span.repo,
                    status=status,
                    start=start,
                    start_kind=start_kind,
                    end=end,
                    end_kind=end_kind,
                    text=text,
                )
                for member in scoped_members(linkset, observations)
                for entry in member.counted.affected
                for span in entry.ranges
                for status, (start, start_kind), (end, end_kind), text in intervals(entry, span)
            )


class ConflictLine(NamedTuple):
    linkset: str
    known_exploited: bool
    reason: str
    field: str
    value: str
    source: str
    advisory_id: str
    observation_id: str
    scorer: str | None
    package: str | None
    witness: str | None
    release: str | None
    verdict: str | None


def conflict_lines(catalog: Catalog) -> Iterator[ConflictLine]:
    conflicted = (unpack_linkset(row.body) for page in catalog.pages() for row in page if row.spread is not None)
    for linkset in conflicted:
        for claim in linkset.claims:
            package, version, release = claim.disputed_version or (None, None, None)
            yield ConflictLine(
                linkset=linkset.advisory_id,
                known_exploited=linkset.known_exploited,
                reason=claim.reason,
                field=FIELD_OF_REASON[claim.reason],
                value=claim.value,
                source=claim.source,
                advisory_id=claim.advisory_id,
                observation_id=claim.observation_id,
                scorer=claim.scorer or None,
                package=package,
                witness=version,
                release=release or None,
                verdict=claim.verdict,
            )
