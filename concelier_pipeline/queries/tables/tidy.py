"""A tenant as tidy tables, a line at a time and in a fixed order."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import FIELD_OF_REASON, Linkset
from concelier_pipeline.model.severity import band_of_score
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.tables.columns import (
    Columns,
    ConflictLine,
    Line,
    LinksetLine,
    MemberLine,
    ObservationLine,
    RangeLine,
    ScoreLine,
)
from concelier_pipeline.queries.tables.intervals import intervals
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack_linkset, unpack_observation
from concelier_pipeline.store.tables import ObservationRow

# The value of a `range-disagree`. A package's name may itself begin with `@`.
_WITNESS = re.compile(r"(.+?)@(.+?)(?: \((.*)\))?", re.DOTALL)
_LINKSETS_AT_ONCE = 200


class Tidy(NamedTuple):
    columns: Columns
    lines: Callable[[Catalog], Iterable[Line]]


def _observations(catalog: Catalog, pages: Iterable[list[ObservationRow]]) -> Iterator[ObservationLine]:
    policy = catalog.policy
    for page in pages:
        standings = exports.standings(catalog, page)
        for row in page:
            observation = unpack_observation(row.derived)
            standing, revisions = standings[row.id]
            yield ObservationLine(
                row.id, row.source, row.advisory_id, observation.format, observation.status, observation.title, observation.aliases,
                observation.published_at, observation.modified_at, observation.withdrawn_at, row.ingested_at,
                float(policy.confidence_of(row.source, observation.confidence)),
                row.feed, row.content_hash, standing, revisions[-1].number if revisions else None,
            )  # fmt: skip


def _each_linkset(catalog: Catalog) -> Iterator[Linkset]:
    return (unpack_linkset(row.body) for page in catalog.pages() for row in page)


def _linksets(catalog: Catalog) -> Iterator[LinksetLine]:
    for row in (row for page in catalog.pages() for row in page):
        one = unpack_linkset(row.body)
        yield LinksetLine(
            one.advisory_id, one.source, one.title, one.known_exploited, bool(one.covers),
            len(one.members), len(one.conflicts), row.severity, row.published_at, row.modified_at,
        )  # fmt: skip


def _members(catalog: Catalog) -> Iterator[MemberLine]:
    for linkset in _each_linkset(catalog):
        members = {(member.source, member.advisory_id): member for member in linkset.members}
        for position, place in enumerate(linkset.precedence, 1):
            one = members[place.source, place.advisory_id]
            yield MemberLine(
                linkset.advisory_id, one.observation_id, one.source, one.advisory_id, one.status, one.bundle,
                position, place.decided_by, one.confidence, one.bands[-1] if one.bands else None,
                one.published_at, one.modified_at,
            )  # fmt: skip


def _scores(catalog: Catalog) -> Iterator[ScoreLine]:
    for linkset in _each_linkset(catalog):
        bundles = {(member.source, member.advisory_id) for member in linkset.members if member.bundle}
        for one in linkset.normalized.severities:
            band = None if one.system == "cvssv2" else band_of_score(one.score)
            yield ScoreLine(
                linkset.advisory_id, one.source, one.advisory_id, (one.source, one.advisory_id) in bundles,
                one.scorer or None, one.system, one.score, band, one.vector,
            )  # fmt: skip


def _ranges(catalog: Catalog) -> Iterator[RangeLine]:
    """From the members, since a linkset's own ranges name neither their record nor their package's version order."""
    ranged = (linkset for linkset in _each_linkset(catalog) if linkset.normalized.ranges)
    for linksets in batched(ranged, _LINKSETS_AT_ONCE):
        observations = load_observations(
            catalog.store, {member_id for one in linksets for member_id in one.observations}
        )
        for linkset in linksets:
            yield from dict.fromkeys(
                RangeLine(
                    linkset.advisory_id, member.observation.source, member.observation.advisory_id,
                    entry.purl, entry.package or next(iter(entry.cpes), None), entry.release or None,
                    span.type, span.repo, status, *start, *end, text,
                )
                for member in scoped_members(linkset, observations)
                for entry in member.counted.affected
                for span in entry.ranges
                for status, start, end, text in intervals(entry, span)
            )  # fmt: skip


def _conflicts(catalog: Catalog) -> Iterator[ConflictLine]:
    conflicted = (unpack_linkset(row.body) for page in catalog.pages() for row in page if row.spread is not None)
    for linkset in conflicted:
        for claim in linkset.claims:
            parts = _WITNESS.fullmatch(claim.value) if claim.reason == "range-disagree" else None
            package, witness, release = parts.groups() if parts else (None, None, None)
            yield ConflictLine(
                linkset.advisory_id, linkset.known_exploited, claim.reason, FIELD_OF_REASON[claim.reason],
                claim.value, claim.source, claim.advisory_id, claim.observation_id, claim.scorer or None,
                package, witness, release, claim.verdict,
            )  # fmt: skip


TABLES = {
    "observations": Tidy(
        ObservationLine, lambda catalog: _observations(catalog, exports.current_observations(catalog))
    ),
    "linksets": Tidy(LinksetLine, _linksets),
    "members": Tidy(MemberLine, _members),
    "scores": Tidy(ScoreLine, _scores),
    "ranges": Tidy(RangeLine, _ranges),
    "conflicts": Tidy(ConflictLine, _conflicts),
}
ALL_REVISIONS = Tidy(ObservationLine, lambda catalog: _observations(catalog, exports.stored_observations(catalog)))
