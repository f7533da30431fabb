"""Tells which of a flaw's conflicts are settled, by decisions and corrections together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from concelier_pipeline.linking.corrections import concerned_reasons, corrected_spans, settled_reasons
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decided_linksets
from concelier_pipeline.snapshot.disputes import disputes_of, spans_of
from concelier_pipeline.store.protocol import PAGE_SIZE
from concelier_pipeline.store.tables import LinksetRow


class ConflictStates(NamedTuple):
    """Holds the reasons of one linkset's conflicts: all of them, the settled ones and the reopened ones."""

    key: str
    reasons: set[str]
    decided: set[str]
    reopened: set[str]
    has_reopened_correction: bool


def settled_in(row: LinksetRow, decisions: Sequence[Decision], corrections: Corrections) -> set[str]:
    """Returns the reasons of the conflicts that are not open.

    A range conflict is also settled if some of its spans are decided, and all the others are corrected.
    """
    settled = {decision.reason for decision in decisions if decision.state == "standing" and not decision.open_spans}
    if not (in_force := corrections.standing(row.key)):
        return settled
    claims, spans = disputes_of(row).claims, spans_of(row)
    decided = {span.id for decision in decisions if decision.state == "standing" for span in decision.own_spans}
    if spans and {span.id for span in spans} <= decided | corrected_spans(claims, spans, in_force):
        settled.add("range-disagree")
    return settled | settled_reasons(claims, in_force)


def conflict_states(catalog: Catalog) -> Iterator[ConflictStates]:
    """Yields the states in each linkset that has a decision or a correction."""
    corrections = Corrections(catalog)
    undecided = set(corrections.by_flaw)
    for row, decisions in decided_linksets(catalog):
        if row:
            undecided.discard(row.key)
            yield _states_in(row, decisions, corrections)
    for keys in batched(sorted(undecided), PAGE_SIZE):
        yield from (_states_in(row, (), corrections) for row in catalog.rows(keys).values())


def _states_in(row: LinksetRow, decisions: Sequence[Decision], corrections: Corrections) -> ConflictStates:
    reasons: set[str] = {reason for reason in REASONS if tags.reason(reason) in row.tags}
    decided = reasons & settled_in(row, decisions, corrections)
    reopened = {decision.reason for decision in decisions if decision.state == "reopened"}
    lapsed = corrections.in_state(row.key, "reopened")
    reopened.update(
        reason for correction in lapsed for reason in concerned_reasons(disputes_of(row).claims, correction)
    )
    return ConflictStates(row.key, reasons, decided, reasons & reopened - decided, bool(lapsed))
