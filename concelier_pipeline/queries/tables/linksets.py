"""Builds the tables that are made from linksets. Each has a class for its columns, and a function for its rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.linkset import FIELD_OF_REASON, Linkset
from concelier_pipeline.model.severity import band_of_score
from concelier_pipeline.model.shapes import Band, Time
from concelier_pipeline.packages.databases import ecosystem_name
from concelier_pipeline.packages.identity.package import normalised_name
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.history.first_seen import Appearance, FirstSeen
from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.queries.tables.reading import each_linkset, with_members
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.tables import LinksetRow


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
    kind: str
    band: Band
    cna: str | None
    ecosystems: Words
    cwes: Words
    cve_tags: Words
    epss: float | None
    epss_percentile: float | None


def linkset_lines(catalog: Catalog) -> Iterator[LinksetLine]:
    return lines_of_pages(catalog, catalog.pages())


def lines_of_pages(catalog: Catalog, pages: Iterable[list[LinksetRow]]) -> Iterator[LinksetLine]:
    for page in pages:
        scores = epss_of(catalog, (row.key for row in page))
        for row in page:
            linkset, epss = unpack_linkset(row.body), scores.get(row.key)
            yield LinksetLine(
                linkset=linkset.advisory_id,
                source=linkset.source,
                title=linkset.title,
                known_exploited=linkset.known_exploited,
                bundle=bool(linkset.covers),
                members=len(linkset.members),
                conflicts=len(linkset.conflicts),
                severity=linkset.highest_score,
                published_at=row.published_at,
                modified_at=row.modified_at,
                kind=linkset.kind,
                band=linkset.highest_band,
                cna=linkset.cna,
                ecosystems=linkset.ecosystems,
                cwes=tuple(sorted({weakness.cwe for weakness in linkset.weaknesses})),
                cve_tags=linkset.cve_tags,
                epss=epss.score if epss else None,
                epss_percentile=epss.percentile if epss else None,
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
    first_seen_at: Time


def member_lines(catalog: Catalog) -> Iterator[MemberLine]:
    first_seen = FirstSeen(catalog)
    for page in catalog.pages():
        linksets = [unpack_linkset(row.body) for row in page]
        appearances = first_seen.of(
            {record_key(member.source, member.advisory_id) for linkset in linksets for member in linkset.members}
        )
        for linkset in linksets:
            yield from _member_lines(linkset, appearances)


def _member_lines(linkset: Linkset, appearances: dict[str, Appearance]) -> Iterator[MemberLine]:
    members = {(member.source, member.advisory_id): member for member in linkset.members}
    for position, place in enumerate(linkset.precedence, 1):
        member = members[place.source, place.advisory_id]
        appearance = appearances.get(record_key(member.source, member.advisory_id))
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
            first_seen_at=appearance.first_seen_at if appearance else None,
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
    role: str | None
    scored_by: str | None
    relayed: bool


def score_lines(catalog: Catalog) -> Iterator[ScoreLine]:
    for linkset in each_linkset(catalog):
        bundles = {(member.source, member.advisory_id) for member in linkset.members if member.bundle}
        scorers = {
            (scorer.source, scorer.advisory_id, scorer.author, scorer.system): scorer for scorer in linkset.scorers
        }
        for score in linkset.normalized.severities:
            by = scorers.get((score.source, score.advisory_id, score.scorer or score.source, score.system))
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
                role=by.role if by else None,
                scored_by=by.scored_by if by else None,
                relayed=bool(by and by.relayed),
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
    ecosystem: str | None
    # True if a standing correction decides in place of this range.
    overruled: bool


def range_lines(catalog: Catalog) -> Iterator[RangeLine]:
    """Yields a line for each interval of versions.

    The lines come from the members, since a linkset's own ranges name neither their record nor their version order.
    """
    corrections = Corrections(catalog)
    for linkset, members in with_members(catalog, lambda linkset: linkset.normalized.ranges):
        yield from dict.fromkeys(
            RangeLine(
                linkset=linkset.advisory_id,
                source=member.observation.source,
                advisory_id=member.observation.advisory_id,
                purl=entry.purl,
                package=normalised_name(entry.purl) if entry.purl else entry.package or next(iter(entry.cpes), None),
                release=entry.release or None,
                type=entry.ranges[interval.range_number].type,
                repo=entry.ranges[interval.range_number].repo,
                status=interval.status,
                # A bound that has a word but no version is open, which OSV and CVE 5 spell `0` and `*`.
                start=interval.start or ("0" if interval.start_word and not interval.doubt else None),
                start_kind=interval.start_word,
                end=interval.end or ("*" if interval.end_word and not interval.doubt else None),
                end_kind=interval.end_word,
                text=interval.text,
                ecosystem=ecosystem_name(entry),
                overruled=corrections.overrules(fold(linkset.advisory_id), member.observation, entry),
            )
            for member in members
            for entry in member.counted.affected
            for interval in entry.intervals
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
    product: str | None
    basis: str | None
    scored_by: str | None
    relayed: bool
    effect: str | None
    bands_apart: int | None
    priority: float | None
    purl: str | None


def conflict_lines(catalog: Catalog) -> Iterator[ConflictLine]:
    conflicted = (unpack_linkset(row.body) for page in catalog.pages() for row in page if row.spread is not None)
    for linkset in conflicted:
        consequences = {consequence.reason: consequence for consequence in linkset.consequences}
        for claim in linkset.claims:
            consequence = consequences.get(claim.reason)
            package, version, release = claim.disputed_version or (None, None, None)
            package = claim.value if claim.reason == "package-disagree" else package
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
                package=normalised_name(package) if package else None,
                witness=version,
                release=release or None,
                verdict=claim.verdict,
                product=claim.product,
                basis=claim.basis,
                scored_by=claim.scored_by,
                relayed=claim.relayed,
                effect=consequence.effect if consequence else None,
                bands_apart=consequence.bands_apart if consequence else None,
                priority=consequence.priority if consequence else None,
                purl=package if package and package.startswith("pkg:") else None,
            )
