"""A tenant's judgment on one conflict. It is applied when linksets are read, and changes none of them."""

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
    # These two are not stored with it, but follow from the log and the linkset.
    state: State = "standing"
    withdrawal: Withdrawal | None = None

    @property
    def followed(self) -> list[Claim]:
        return [one for one in self.claims if one.source == self.prefer and self.scorer in (None, one.scorer)]

    @property
    def in_words(self) -> str:
        if not self.prefer:
            return "acknowledged"
        return f"follow {self.prefer}" + (f" ({self.scorer})" if self.scorer else "")
