"""Defines a decision: a tenant's judgment on one conflict. It is applied when linksets are read, and changes none."""

from typing import Annotated, Literal

from concelier_pipeline.model.disputed_span import DisputedSpan, SpanRecord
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
    record: Annotated[str | None, shown("Which of that source's records, if it names one.")] = None
    spans: Annotated[tuple[DisputedSpan, ...], shown("For a range conflict, the spans that it decides.")] = ()
    batch: Annotated[str | None, shown("The batch that it was made in, which can be undone as one.")] = None
    packages: Annotated[
        tuple[str, ...] | None, shown("If it denies the flaw, the keys of the packages and products that it covers.")
    ] = None
    # The remaining fields are derived from the decision log and the linkset whenever the decision is read.
    state: State = "standing"
    withdrawal: Withdrawal | None = None
    replaced_spans: Annotated[tuple[str, ...], shown("The ids of its spans that a later decision took over.")] = ()
    open_spans: Annotated[int, shown("While it stands, how many of the conflict's spans are still undecided.")] = 0

    @property
    def followed(self) -> list[Claim]:
        return [claim for claim in self.claims if self.follows(claim) and self.scorer in (None, claim.scorer)]

    @property
    def denies_the_flaw(self) -> bool:
        """Tells whether the decision follows a source that has withdrawn or rejected the flaw.

        Such a decision suppresses every finding of the flaw.
        """
        statuses = {claim.value for claim in self.followed} if self.reason == "status-disagree" else set()
        return bool(statuses) and "active" not in statuses

    def follows(self, side: Claim | SpanRecord) -> bool:
        return side.source == self.prefer and self.record in (None, side.advisory_id)

    @property
    def own_spans(self) -> list[DisputedSpan]:
        """Returns the spans that no later decision has taken over."""
        return [span for span in self.spans if span.id not in self.replaced_spans]

    def calls_affected(self, span: DisputedSpan) -> bool:
        """Tells whether the followed side calls the span affected. A source does if any of its records does."""
        return any(map(self.follows, span.affected))

    @property
    def in_words(self) -> str:
        if not self.prefer:
            return "acknowledged"
        which = ", ".join(filter(None, (self.record, self.scorer)))
        return f"follow {self.prefer}" + f" ({which})" * bool(which)
