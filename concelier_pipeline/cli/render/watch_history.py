"""Formats a watch's history for the terminal."""

from collections.abc import Iterator

from concelier_pipeline.queries.watches.history import ChangedFinding, WatchHistory

_MOST_FINDINGS = 5


def history_lines(history: WatchHistory, whole: bool) -> Iterator[str]:
    if not history.is_watched:
        yield from (f"{history.name} is no longer watched.", "")
    for step in history.steps:
        yield f"{_time(step.at)}  {step.in_words}" + f"  (run {step.run_id})" * bool(step.run_id)
        for change in step.changes:
            yield f"  Change {change.number}, by {change.author or 'someone'} at {_time(change.at)}: {change.summary}"
        for kind, findings in step.by_change().items():
            shown = findings if whole else findings[:_MOST_FINDINGS]
            yield from (f"    {kind:7}  {_finding(finding)}" for finding in shown)
            if len(shown) < len(findings):
                yield f"    {kind:7}  and {len(findings) - len(shown):,} more"
        yield ""
    if not whole:
        yield f"There are {history.earlier_steps:,} earlier steps. " * bool(history.earlier_steps) + "--all shows all."
    yield f"`concelier watch sbom {history.name} NUMBER` gives the SBOM of a change."


def _time(at: str) -> str:
    return f"{at[:10]} {at[11:19]} UTC"


def _finding(finding: ChangedFinding) -> str:
    rating = ", ".join([finding.band or "unrated", *["known exploited"] * finding.known_exploited])
    what = f"{finding.advisory_id} ({rating}) in" if finding.advisory_id else "a gap in the coverage of"
    return f"{what} {finding.component}, as {finding.cause}"
