"""The table of decisions."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.shapes import Time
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


def decision_lines(catalog: Catalog) -> Iterator[DecisionLine]:
    for linkset, one in all_decisions(catalog):
        yield DecisionLine(
            id=one.id,
            linkset=linkset,
            reason=one.reason,
            prefer=one.prefer,
            scorer=one.scorer,
            state=one.state,
            why=one.why,
            author=one.author,
            at=one.at,
            expires_at=one.expires_at,
            withdrawn_at=one.withdrawal.at if one.withdrawal else None,
            withdrawn_by=one.withdrawal.author if one.withdrawal else None,
            withdrawn_why=one.withdrawal.why if one.withdrawal else None,
        )
