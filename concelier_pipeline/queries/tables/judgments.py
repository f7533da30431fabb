"""Builds the frame of judgments on watches."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from concelier_pipeline.model.shapes import Time
from concelier_pipeline.queries.judgments.listing import Judgment
from concelier_pipeline.queries.tables.columns import Words


class JudgmentLine(NamedTuple):
    id: int
    watch: str
    linkset: str
    status: str
    justification: str | None
    packages: Words
    state: str
    reopened_because: str | None
    why: str
    author: str
    at: Time
    expires_at: Time
    withdrawn_at: Time
    withdrawn_by: str | None
    withdrawn_why: str | None


def judgment_lines(judgments: Iterable[Judgment]) -> Iterator[JudgmentLine]:
    for judgment in judgments:
        withdrawal = judgment.withdrawal
        yield JudgmentLine(
            id=judgment.id,
            watch=judgment.watch,
            linkset=judgment.advisory_id,
            status=judgment.status,
            justification=judgment.justification,
            packages=judgment.packages,
            state=judgment.state,
            reopened_because=judgment.reopened_because,
            why=judgment.why,
            author=judgment.author,
            at=judgment.at,
            expires_at=judgment.expires_at,
            withdrawn_at=withdrawal.at if withdrawal else None,
            withdrawn_by=withdrawal.author if withdrawal else None,
            withdrawn_why=withdrawal.why if withdrawal else None,
        )
