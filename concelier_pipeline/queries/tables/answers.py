"""The answers of `unread` and `match` as tables."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from concelier_pipeline.model.shapes import Band, Time
from concelier_pipeline.queries.match.report import MatchReport
from concelier_pipeline.queries.problems import open_problems, skipped_files
from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.store.protocol import Store


class UnreadLine(NamedTuple):
    outcome: str
    name: str
    cause: str
    feed: str
    at: Time = None


def unread_lines(store: Store) -> Iterator[UnreadLine]:
    for problem in (*open_problems(store, "rejected"), *open_problems(store, "unfetched"), *skipped_files(store)):
        yield UnreadLine(problem.kind, problem.name, problem.cause, problem.feed, problem.at)


class MatchLine(NamedTuple):
    purl: str
    verdict: str
    reason: str | None
    linkset: str | None = None
    title: str | None = None
    band: Band = None
    known_exploited: bool = False
    source: str | None = None
    advisory_id: str | None = None
    source_verdict: str | None = None
    fixed: Words = ()
    errata: Words = ()
    conflicts: Words = ()
    cve_status: str | None = None
    upgrade: str | None = None
    epss: float | None = None
    epss_percentile: float | None = None
    matched_by: str | None = None
    # Of each standing decision and any VEX statement: who made it, and why.
    decided: Words = ()
    packaging: str | None = None


def match_lines(report: MatchReport) -> Iterator[MatchLine]:
    upgrades = report.fixing_versions()
    for one, is_suppressed in [*zip(report.findings, repeat(False)), *zip(report.suppressed, repeat(True))]:
        for claim in one.claims:
            yield MatchLine(
                purl=one.purl,
                verdict="suppressed" if is_suppressed else one.verdict,
                reason=claim.reason,
                linkset=one.advisory_id,
                title=one.title,
                band=one.band,
                known_exploited=one.known_exploited,
                source=claim.source,
                advisory_id=claim.advisory_id,
                source_verdict=claim.verdict,
                fixed=claim.fixed,
                errata=one.errata,
                conflicts=one.conflicts,
                cve_status=one.cve_status,
                upgrade=upgrades.get((one.purl, one.advisory_id)),
                epss=one.epss.score if one.epss else None,
                epss_percentile=one.epss.percentile if one.epss else None,
                matched_by=one.matched_by,
                decided=(*(f"{by.author}: {by.why}" for by in one.decisions), *([one.vex.in_words] if one.vex else [])),
                packaging=one.packaging,
            )
    yield from (MatchLine(purl=one.component, verdict="unchecked", reason=one.reason) for one in report.unchecked)
