"""Holds the gate's rule: which findings trip it, and which gaps in the check keep it from passing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from concelier_pipeline.packages.databases import is_malware_notice
from concelier_pipeline.queries.gate.result import GateGap, GateResult, GateRule, TrippingFinding
from concelier_pipeline.queries.match.report import Finding, MatchReport

_MOST_GAPS, _MOST_NAMED = 10, 3


def gaps_of(report: MatchReport) -> Iterator[GateGap]:
    """Yields the gaps of a report that keep any gate from passing."""
    by_reason = defaultdict(list)
    for unchecked in report.unchecked:
        if unchecked.fails_gate or not report.checked:
            by_reason[unchecked.reason].append(unchecked.component)
    for reason, components in sorted(by_reason.items(), key=lambda entry: -len(entry[1])):
        yield GateGap(reason, f"{len(components):,} not checked: {reason}", tuple(components[:_MOST_NAMED]))
    for feed in report.stale_feeds:
        yield GateGap(feed.name, f"the feed {feed.name} is past its age limit")
    if not (report.checked or by_reason):
        yield GateGap("nothing", "nothing could be checked")


def _cause(rule: GateRule, finding: Finding) -> Literal["exploited", "band", "unrated"] | None:
    if rule.on_exploited and finding.known_exploited:
        return "exploited"
    if rule.band and finding.reaches(rule.band):
        return "band" if finding.band else "unrated"
    return None


def _can_be_fixed(finding: Finding) -> bool:
    """A malicious package has no fixed version, but removing it is a fix."""
    return finding.fixable or any(is_malware_notice(claim.advisory_id, finding.title) for claim in finding.claims)


def apply_gate(
    rule: GateRule, report: MatchReport, why_new: Callable[[Finding], str | None] | None, more_gaps: Sequence[GateGap]
) -> GateResult:
    """Returns the gate's answer.

    `why_new` is given for `only_new`, and returns None for a finding that is not new. `more_gaps` are the gaps that
    matter only for the threshold `exploited`.
    """
    tripping, not_fixable, not_new = [], 0, 0
    for finding in sorted(report.findings, key=lambda finding: finding.urgency, reverse=True):
        if not (cause := _cause(rule, finding)):
            continue
        new_because = why_new(finding) if why_new else None
        if rule.only_fixable and not _can_be_fixed(finding):
            not_fixable += 1
        elif why_new and not new_because:
            not_new += 1
        else:
            tripping.append(TrippingFinding(finding.purl, finding.advisory_id, cause, new_because))
    gaps = [gap for gap in (*more_gaps, *gaps_of(report)) if not (rule.allow_unchecked and gap.can_be_allowed)]
    unrated = sum(finding.cause == "unrated" for finding in tripping)
    causes = [gap.message for gap in gaps[:_MOST_GAPS]]
    if len(gaps) > _MOST_GAPS:
        causes.append(f"{len(gaps) - _MOST_GAPS:,} more gaps, which the JSON report lists")
    if tripping:
        only_unrated = f", {unrated:,} of them only because nobody has rated the flaw" * bool(unrated)
        causes.insert(0, f"tripped by {len(tripping):,} of the findings{only_unrated}")
    return GateResult(
        passed=not causes,
        exit_status=4 if tripping else 3 if gaps else 0,
        rule=rule,
        causes=tuple(causes),
        findings=tuple(tripping),
        tripped=len(tripping),
        unrated=unrated,
        not_fixable=not_fixable,
        not_new=not_new,
        gaps=tuple(gaps),
    )
