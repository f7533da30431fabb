"""Makes and withdraws decisions. Each call adds to the decision log in one transaction, and waits for no run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.decisions import fingerprint
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.decision import Decision, Withdrawal
from concelier_pipeline.model.errors import NotFoundError, NotReadyError, TooLargeError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import REASONS, Claim
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.judgments import checked_expiry, checked_why_and_author
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of, look_up
from concelier_pipeline.snapshot.decisions import decisions_of, disputes_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import DECISIONS, DecisionRow, LinksetRow

MOST_AT_ONCE = 5000


class Ruling(NamedTuple):
    """Holds the decision that a person asks for."""

    reason: str
    why: str
    author: str
    prefer: str | None = None
    acknowledge: bool = False
    scorer: str | None = None
    expires_at: str | None = None

    def checked(self) -> "Ruling":
        _check_reason(self.reason)
        if bool(self.prefer) == self.acknowledge or (self.scorer and not self.prefer):
            raise UsageError("either prefer a source, or acknowledge the conflict")
        expires_at = checked_expiry(self.expires_at) if self.expires_at else None
        why, author = checked_why_and_author(self.why, self.author)
        return Ruling(self.reason, why, author, self.prefer or None, self.acknowledge, self.scorer or None, expires_at)


class Skipped(WritesEveryKey, frozen=True):
    advisory_id: str
    cause: str


class Decided(WritesEveryKey, frozen=True):
    decisions: list[Decision]
    # The matches of a search in which the preferred source makes no claim.
    skipped: list[Skipped] = []


def _check_reason(reason: str) -> None:
    if reason not in REASONS:
        raise UsageError(f"{reason[:100]!r} is no reason code; use one of: {', '.join(REASONS)}")


class _Log:
    def __init__(self, store: Store) -> None:
        self.catalog: Catalog = catalog_of(store)
        last = store.select(DECISIONS, ("number", "at"), order=["-number"], limit=1)
        self._number = last[0][0] if last else 0
        # The log stays in order of time, even if a clock is set back.
        self._at = max([now(), *(at for _, at in last)])
        self.rows: list[DecisionRow] = []

    def _add(self, key: str, withdraws: int, body: object) -> None:
        self._number += 1
        self.rows.append(DecisionRow(self._number, key, self._at, withdraws, canonical_json(body)))

    def decide(self, row: LinksetRow, ruling: Ruling, claims: list[Claim], earlier: Iterable[Decision]) -> Decision:
        for replaced in earlier:
            if replaced.reason == ruling.reason and not replaced.withdrawal:
                self.withdraw(replaced, "A later decision replaced it.", ruling.author)
        decision = Decision(
            id=self._number + 1,
            advisory_id=row.advisory_id,
            reason=ruling.reason,
            prefer=ruling.prefer,
            scorer=ruling.scorer,
            why=ruling.why,
            author=ruling.author,
            at=self._at,
            expires_at=ruling.expires_at,
            claims=tuple(claims),
        )
        self._add(row.key, 0, decision)
        return decision

    def withdraw(self, decision: Decision, why: str, author: str) -> Decision:
        withdrawal = Withdrawal(self._at, author, why)
        self._add(fold(decision.advisory_id), decision.id, withdrawal)
        return replace(decision, state="withdrawn", withdrawal=withdrawal)


@contextmanager
def _adding_to_log(store: Store, dry_run: bool = False) -> Iterator[_Log]:
    with store.transaction():
        log = _Log(store)
        yield log
        store.add(DECISIONS, [] if dry_run else log.rows)


def _claims(row: LinksetRow, ruling: Ruling) -> list[Claim]:
    """Returns the claims of the conflict that the ruling is about. Raises UsageError if the ruling does not fit."""
    disputes = disputes_of(row)
    claims = [claim for claim in disputes.claims if claim.reason == ruling.reason]
    if not claims:
        others = ", ".join(conflict.reason for conflict in disputes.conflicts) or "none"
        raise UsageError(f"{row.advisory_id} has no {ruling.reason}; its conflicts are: {others}")
    sources = sorted({claim.source for claim in claims})
    if ruling.prefer and ruling.prefer not in sources:
        raise UsageError(f"{ruling.prefer[:100]!r} makes no claim in that conflict; choose from: {', '.join(sources)}")
    scorers = sorted({claim.scorer for claim in claims if claim.source == ruling.prefer and claim.scorer})
    if ruling.scorer and ruling.scorer not in scorers:
        raise UsageError(
            f"{ruling.prefer} has no scorer {ruling.scorer[:100]!r} here; it has: {', '.join(scorers) or 'none'}"
        )
    return claims


def decide(
    store: Store, names: Sequence[str], ruling: Ruling, seen: str | None = None, dry_run: bool = False
) -> Decided:
    """Decides the conflict in all of these flaws, or in none of them if one fails.

    `seen` is the fingerprint of the claims that the person was shown.
    """
    ruling = ruling.checked()
    with _adding_to_log(store, dry_run) as log:
        rows = {row.key: row for name in names if (row := look_up(log.catalog, name))}
        earlier, made = decisions_of(log.catalog, rows.values()), []
        for row in rows.values():
            claims = _claims(row, ruling)
            if seen and seen != fingerprint(claims):
                raise UsageError("a source has changed its claim since you looked. Look again, and then decide.")
            made.append(log.decide(row, ruling, claims, earlier.get(row.key, ())))
    return Decided(made)


def decide_matching(
    store: Store, asked: Search, ruling: Ruling, expected: int | None = None, dry_run: bool = False
) -> Decided:
    """Decides every open conflict of the ruling's reason that the search finds.

    `expected` is the number of conflicts that the person was shown.
    """
    ruling, decided = ruling.checked(), Decided([], [])
    with _adding_to_log(store, dry_run) as log:
        conflict_search = asked.model_copy(update={"conflict": [ruling.reason], "decision": asked.decision or "open"})
        found = search(store, conflict_search, paged=False)
        if found.publishing:
            raise NotReadyError("a run is publishing, so the search may be incomplete. Try again after it.")
        if found.total > MOST_AT_ONCE:
            raise TooLargeError(
                f"the search finds {found.total:,} conflicts; at most {MOST_AT_ONCE:,} are decided at once"
            )
        if expected not in (None, found.total):
            raise UsageError(f"the search now finds {found.total:,} conflicts, and not {expected:,}. Look again.")
        for rows in found.pages():
            earlier = decisions_of(log.catalog, rows)
            for row in rows:
                try:
                    decided.decisions.append(log.decide(row, ruling, _claims(row, ruling), earlier.get(row.key, ())))
                except UsageError as error:
                    decided.skipped.append(Skipped(row.advisory_id, str(error)))
    return decided


def withdraw(store: Store, names: Sequence[str], reason: str, why: str, author: str, dry_run: bool = False) -> Decided:
    _check_reason(reason)
    (why, author), withdrawn = checked_why_and_author(why, author), []
    with _adding_to_log(store, dry_run) as log:
        rows = {row.key: row for name in names if (row := look_up(log.catalog, name))}
        decisions = decisions_of(log.catalog, rows.values())
        for row in rows.values():
            if not (
                live := [
                    decision
                    for decision in decisions.get(row.key, ())
                    if decision.reason == reason and not decision.withdrawal
                ]
            ):
                raise NotFoundError(f"{row.advisory_id} has no decision on {reason} to withdraw")
            withdrawn += [log.withdraw(decision, why, author) for decision in live]
    return Decided(withdrawn)
