"""Asks the matcher about some flaws, for every probe of every package in which those flaws can be findings."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.identity.purl_query import PackageQuery
from concelier_pipeline.queries.effects.probes import Probe, query_for, versions_by_release
from concelier_pipeline.queries.effects.report import Reported
from concelier_pipeline.queries.match.assessment import cache_key_of
from concelier_pipeline.queries.match.candidates import Candidates, candidates_of
from concelier_pipeline.queries.match.decided import StandingDecisions
from concelier_pipeline.queries.match.findings import findings_of, statements_by_flaw
from concelier_pipeline.queries.match.origins import Origins
from concelier_pipeline.queries.match.report import Finding
from concelier_pipeline.queries.match.verdicts import ByFlaw
from concelier_pipeline.snapshot.catalog import Catalog

_UNDECIDED = StandingDecisions(())


class ProbeFindings(NamedTuple):
    query: PackageQuery | None
    # The findings, before any decision is applied.
    findings: list[Finding]

    def reported(self, decisions: Mapping[str, StandingDecisions]) -> Iterator[tuple[str, Reported]]:
        """Yields each finding's flaw, and what `match` reports of it under these decisions."""
        for finding in self.findings:
            assert self.query
            in_force = decisions.get(fold(finding.advisory_id), _UNDECIDED)
            yield finding.advisory_id, Reported.of(*in_force.applied_to(finding, self.query))


class PackageSurvey:
    """Holds what a catalog's records say of some flaws in one package or product."""

    def __init__(self, key: str, candidates: Candidates, flaws: Collection[str], origins: Origins) -> None:
        self._key, self._by_key, self._flaws, self._origins = key, {key: candidates}, flaws, origins
        query = query_for(key, "", "1")
        self._by_flaw = _narrowed(statements_by_flaw(query, self._by_key, origins), flaws) if query else {}
        mentions = [mention for of_flaw in self._by_flaw.values() for mention in of_flaw]
        # The package as the sources spell it, or None if they do not name it for these flaws.
        self.name = min((mention.candidate.package for mention in mentions), default=None)
        self.versions_by_release = versions_by_release(key, [mention.speaker.claim for mention in mentions])

    def findings_at(self, release: str, probe: Probe) -> ProbeFindings:
        query = query_for(self._key, release, probe.version)
        findings = findings_of(self._key, query, self._by_flaw, self._by_key, self._origins) if query else []
        return ProbeFindings(query, [finding for finding in findings if fold(finding.advisory_id) in self._flaws])


def surveys_of(catalog: Catalog, keys: Collection[str], flaws: Collection[str]) -> dict[str, PackageSurvey]:
    by_key, origins = candidates_of(catalog, keys, cache_key_of(catalog)), Origins(catalog)
    return {key: PackageSurvey(key, by_key[key], flaws, origins) for key in keys}


def _narrowed(by_flaw: ByFlaw, flaws: Collection[str]) -> ByFlaw:
    """Keeps the statements that the flaws' findings depend on, which include a bundle's and its other flaws'."""
    kept = set(flaws)
    for flaw, mentions in by_flaw.items():
        covered = set(map(fold, mentions[0].candidate.outline.covers)) if mentions else set()
        if covered and (flaw in flaws or not covered.isdisjoint(flaws)):
            kept.add(flaw)
            kept.update(covered if flaw in flaws else ())
    return {flaw: mentions for flaw, mentions in by_flaw.items() if flaw in kept}
