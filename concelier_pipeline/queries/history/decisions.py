"""Decisions in a flaw's timeline: when each was made, and when it stopped applying."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from concelier_pipeline.linking.decisions import state_of
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.queries.history.entries import Entry
from concelier_pipeline.queries.history.steps import Step, linkset_at
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions, time_of


def decision_entries(catalog: Catalog, key: str, steps: list[Step]) -> list[Entry]:
    """Oldest first."""
    decisions = decisions_of(catalog, catalog.rows([key]).values()).get(key, []) if has_decisions(catalog) else []
    return sorted((entry for one in decisions for entry in _life(catalog, key, one, steps)), key=lambda entry: entry.at)


def _life(catalog: Catalog, key: str, decision: Decision, steps: list[Step]) -> Iterator[Entry]:
    entry, words = partial(Entry, advisory_id=decision.advisory_id, field=decision.reason), (decision.in_words,)
    yield entry(decision.at, "", "decided", after=words, author=decision.author, why=decision.why)
    withdrawal, expires_at = decision.withdrawal, decision.expires_at
    end = min(filter(None, (time_of(catalog), withdrawal.at if withdrawal else None, expires_at)))
    state = "standing"
    for publication in (step.publication for step in steps if decision.at < step.publication.at <= end):
        linkset = linkset_at(catalog.store, publication, key)
        was, state = state, state_of(replace(decision, withdrawal=None), linkset.claims if linkset else (), decision.at)
        if state == "reopened" != was:
            yield entry(publication.at, publication.run_id, "decision-reopened", before=words)
        elif state != was:
            yield entry(publication.at, publication.run_id, "decision-restored", after=words)
    if expires_at == end:
        yield entry(end, "", "decision-expired", before=words)
    if withdrawal:
        yield entry(withdrawal.at, "", "decision-withdrawn", before=words, author=withdrawal.author, why=withdrawal.why)
