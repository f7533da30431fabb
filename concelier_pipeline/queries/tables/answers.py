"""Presents the answers of `unread` and `match` as tables."""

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
    # The author and the reason of each correction, of each decision in force, and of any VEX statement.
    decided: Words = ()
    packaging: str | None = None
    # True if a standing correction decides in place of this row's source.
    overruled: bool = False


def match_lines(report: MatchReport) -> Iterator[MatchLine]:
    upgrades = report.fixing_versions()
    for finding, is_suppressed in [*zip(report.findings, repeat(False)), *zip(report.suppressed, repeat(True))]:
        for claim in finding.claims:
            yield MatchLine(
                purl=finding.purl,
                verdict="suppressed" if is_suppressed else finding.verdict,
                reason=claim.reason,
                linkset=finding.advisory_id,
                title=finding.title,
                band=finding.band,
                known_exploited=finding.known_exploited,
                source=claim.source,
                advisory_id=claim.advisory_id,
                source_verdict=claim.verdict,
                fixed=claim.fixed,
                errata=finding.errata,
                conflicts=finding.conflicts,
                cve_status=finding.cve_status,
                upgrade=upgrades.get((finding.purl, finding.advisory_id)),
                epss=finding.epss.score if finding.epss else None,
                epss_percentile=finding.epss.percentile if finding.epss else None,
                matched_by=finding.matched_by,
                decided=(
                    *(correction.in_words for correction in finding.corrections),
                    *(f"{decision.author}: {decision.why}" for decision in finding.decisions),
                    *([finding.vex.in_words] if finding.vex else []),
                ),
                packaging=finding.packaging,
                overruled=claim.overruled,
            )
    yield from (
        MatchLine(purl=unchecked.component, verdict="unchecked", reason=unchecked.reason)
        for unchecked in report.unchecked
    )
