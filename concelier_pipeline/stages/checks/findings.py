"""Compares the stored findings with a fresh match. A fresh match tracks no changes, so it cannot have missed any."""

import random
from collections.abc import Iterator

from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.text import listed
from concelier_pipeline.queries.watches.findings import as_watched, by_key, decode_finding, rows_of
from concelier_pipeline.queries.watches.progress import why_findings_are_due
from concelier_pipeline.queries.watches.stored import damage_of, match_watch, watch_row
from concelier_pipeline.stages.checks.events import named_event_faults
from concelier_pipeline.stages.checks.scope import Outcome, Scope
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import Compare
from concelier_pipeline.store.tables import EVENTS, MATCHED_WATCHES

_WATCHES_SAMPLED, _EVENTS_SAMPLED = 3, 200


def check_findings(run: Run, scope: Scope) -> Iterator[Outcome]:
    store, last = run.store, scope.state.finding_events
    names = sorted(name for (name,) in store.select(MATCHED_WATCHES, ["name"]))
    if not scope.everything:
        names = random.Random(last + scope.state.revisions).sample(names, min(len(names), _WATCHES_SAMPLED))
    # The cursors are read from the log, because the log has a gap wherever a damaged event was dropped.
    recent = store.select(EVENTS[FINDING_UPDATED], ["cursor"], Compare("cursor", ">", last - _EVENTS_SAMPLED))
    yield 0, named_event_faults(FINDING_UPDATED, store, [cursor for (cursor,) in recent])[1]
    for name in names:
        with store.snapshot():
            # Until a run has caught up with a recent change, stored and fresh findings differ for good reason.
            if why_findings_are_due(store, run.settings):
                return
            if damage := damage_of(store, watch_row(store, name)):
                yield 1, {name: damage}
                continue
            findings = match_watch(store, run.settings, name).findings if scope.state.tally.get("linksets") else ()
            stored = {row.key: decode_finding(row.body) for row in rows_of(store, name)}
        kept = {
            key: finding.gist for key, finding in stored.items() if finding.advisory_id and not finding.suppressed_by
        }
        fresh = {key: finding.gist for key, finding in by_key(name, map(as_watched, findings)).items()}
        differing = sorted({key.rpartition("\t")[2] for key, _ in kept.items() ^ fresh.items()})
        yield 1, {name: f"a fresh match differs on {listed(differing, 5)}"} if differing else {}
