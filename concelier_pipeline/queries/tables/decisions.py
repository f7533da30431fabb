"""Builds the table of decisions."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.shapes import Time
from concelier_pipeline.queries.tables.columns import Words
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import all_decisions


class DecisionLine(NamedTuple):
    id: int
    linkset: str
    reason: str
    prefer: str | None
    scorer: str | None
    state: str
    why: str
    author: str
    at: Time
    expires_at: Time
    withdrawn_at: Time
    withdrawn_by: str | None
    withdrawn_why: str | None
    record: str | None
    spans: Words
    batch: str | None


def decision_lines(catalog: Catalog) -> Iterator[DecisionLine]:
    for linkset, decision in all_decisions(catalog):
        yield DecisionLine(
            id=decision.id,
            linkset=linkset,
            reason=decision.reason,
            prefer=decision.prefer,
            scorer=decision.scorer,
            state=decision.state,
            why=decision.why,
            author=decision.author,
            at=decision.at,
            expires_at=decision.expires_at,
            withdrawn_at=decision.withdrawal.at if decision.withdrawal else None,
            withdrawn_by=decision.withdrawal.author if decision.withdrawal else None,
            withdrawn_why=decision.withdrawal.why if decision.withdrawal else None,
            record=decision.record,
            spans=tuple(span.id for span in decision.own_spans),
            batch=decision.batch,
        )
