"""Tells which findings of a match are new, compared with the findings that runs have stored for a watch."""

from collections import defaultdict
from collections.abc import Iterable

from concelier_pipeline.model.accepted_risk import risk_of, why_risk_has_grown
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.model.worsening import verdict_rose
from concelier_pipeline.packages.identity.cpes import parse_cpe
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.queries.match.report import Finding, MatchReport


def _package_and_version(label: str) -> tuple[str, str | None]:
    """Splits a purl or a CPE, so that two spellings of one package compare equal."""
    if cpe := parse_cpe(label):
        return f"cpe:{cpe.vendor}:{cpe.product}", cpe.version
    try:
        query = parse_query(label)
    except UsageError:
        return label, None
    return query.package.key, query.version


def flaw_in_package(finding: Finding | WatchedFinding) -> tuple[str, str]:
    """Returns what a finding has in common with the finding of the same flaw in another version of its package."""
    return fold(finding.advisory_id or ""), _package_and_version(finding.purl)[0]


def _version(finding: Finding | WatchedFinding) -> str | None:
    return _package_and_version(finding.purl)[1]


class Baseline:
    """Compares the findings of `report` with a watch's stored findings."""

    def __init__(self, stored: Iterable[WatchedFinding], report: MatchReport) -> None:
        self._stored: dict[tuple[str, str], list[WatchedFinding]] = defaultdict(list)
        for earlier in stored:
            self._stored[flaw_in_package(earlier)].append(earlier)
        self._versions_here: dict[tuple[str, str], set[str | None]] = defaultdict(set)
        for finding in (*report.findings, *report.suppressed):
            self._versions_here[flaw_in_package(finding)].add(_version(finding))

    def why_new(self, finding: Finding) -> str | None:
        """Returns why an open finding is new, or None if the watch already has it and it is no worse now."""
        # A run stores a finding as open once its judgment has ended, and that must not turn the gate green again.
        if finding.vex and finding.vex.reopened_because:
            return f"it has reopened, because {finding.vex.reopened_because}"
        key = flaw_in_package(finding)
        if not (stored := self._stored.get(key)):
            return "it is not among the watch's stored findings"
        # Another version in the watch counts only if this version has taken its place. So one version in the watch
        # cannot excuse two new versions in the report.
        versions_then, versions_here = set(map(_version, stored)), self._versions_here[key]
        if _version(finding) in versions_then:
            counterparts = [earlier for earlier in stored if _version(earlier) == _version(finding)]
        elif len(versions_here) <= len(versions_then):
            counterparts = [earlier for earlier in stored if _version(earlier) not in versions_here]
        else:
            return "it is in a further version of the package: the watch has the flaw in fewer versions"
        return next(filter(None, (_how_worse(earlier, finding) for earlier in counterparts)), None)


def _how_worse(earlier: WatchedFinding, present: Finding) -> str | None:
    if earlier.suppressed_by:
        return "it is suppressed in the watch, and open here"
    if earlier.reopened_because:
        return f"it has reopened in the watch, because {earlier.reopened_because}"
    if earlier.band and not present.band:
        return f"it was {earlier.band}, and is now unrated, so it may be of any band"
    if verdict_rose(earlier.verdict, present.verdict):
        return f"its verdict was {earlier.verdict}, and is now {present.verdict}"
    return why_risk_has_grown(risk_of(earlier), risk_of(present))
