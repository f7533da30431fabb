"""Defines a decision: a tenant's judgment on one conflict. It is applied when linksets are read, and changes none."""

from typing import Annotated, Literal

from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.shapes import RequiredTime, Time, WritesEveryKey, shown

State = Literal["standing", "reopened", "expired", "withdrawn"]


class Withdrawal(WritesEveryKey, frozen=True):
    at: RequiredTime
    author: str
    why: str


class Decision(WritesEveryKey, frozen=True):
    id: Annotated[int, shown("Its place in the tenant's log of decisions.")]
    advisory_id: Annotated[str, shown("The linkset that it was made on.")]
    reason: Annotated[str, shown("The conflict's reason code.")]
    prefer: Annotated[str | None, shown("The source to follow. Null if the conflict is only acknowledged.")]
    scorer: Annotated[str | None, shown("Which of that source's scorers, if it names one.")]
    why: str
    author: str
    at: RequiredTime
    expires_at: Time
    claims: Annotated[tuple[Claim, ...], shown("The claims that it was made on, and is bound to.")]
    # These two fields are not stored with the decision. They are derived from the decision log and the linkset.
    state: State = "standing"
    withdrawal: Withdrawal | None = None

    @property
    def followed(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.source == self.prefer and self.scorer in (None, claim.scorer)]

    @property
    def in_words(self) -> str:
        if not self.prefer:
            return "acknowledged"
        return f"follow {self.prefer}" + (f" ({self.scorer})" if self.scorer else "")
