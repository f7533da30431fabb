"""Makes and withdraws decisions. Each call adds to the decision log in one transaction, and waits for no run.

Each function takes `seen`, the hash of the view that the person acted on, and raises OutdatedError if it has changed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.errors import NotFoundError, NotReadyError, TooLargeError, UsageError
from concelier_pipeline.model.linkset import ONLY_ACKNOWLEDGED, REASONS
from concelier_pipeline.model.text import shortened
from concelier_pipeline.operations.decision_log import Decided, LogEntries, Skipped, add_to_log
from concelier_pipeline.operations.judgments import checked_expiry, checked_why_and_author
from concelier_pipeline.queries.conflict_view import ConflictView, FollowedSide
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.snapshot.catalog import look_up
from concelier_pipeline.snapshot.decisions import decided_linksets
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import LinksetRow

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
    record: str | None = None
    # The spans to decide, each by its id or by a version in it. None means all of them.
    spans: Sequence[str] | None = None

    def checked(self) -> "Ruling":
        _check_reason(self.reason)
        if bool(self.prefer) == self.acknowledge or ((self.scorer or self.record) and not self.prefer):
            raise UsageError("either prefer a source, or acknowledge the conflict")
        if self.prefer and self.reason in ONLY_ACKNOWLEDGED:
            raise UsageError(
                f"a {self.reason} can only be acknowledged. To clear a wrongly named package, "
                "use `concelier correct FLAW PURL --not-affected`"
            )
        if self.spans is not None and self.reason != "range-disagree":
            raise UsageError("only a range-disagree has spans")
        if self.spans is not None and not self.spans:
            raise UsageError("the list of spans is empty; leave it out to decide all of them")
        why, author = checked_why_and_author(self.why, self.author)
        return self._replace(why=why, author=author, expires_at=self.expires_at and checked_expiry(self.expires_at))

    def drafted(self, view: ConflictView, batch: str | None) -> Decision:
        draft = view.draft(
            FollowedSide(self.prefer or None, self.scorer or None, self.record or None), self.spans or ()
        )
        return replace(draft, why=self.why, author=self.author, expires_at=self.expires_at or None, batch=batch)


def _check_reason(reason: str) -> None:
    if reason not in REASONS:
        raise UsageError(f"{shortened(reason)!r} is no reason code; use one of: {', '.join(REASONS)}")


def _wording(decision: Decision) -> tuple[str | None, ...]:
    return decision.author, decision.why, decision.prefer, decision.scorer, decision.record, decision.expires_at


def _already_standing(view: ConflictView, drafts: Sequence[Decision]) -> list[Decision]:
    """Returns the standing decisions that equal the drafts, as after a double click, or nothing unless all do."""
    standing = {(_wording(earlier), *earlier.own_spans): earlier for earlier in view.standing}
    found = [standing.get((_wording(draft), *draft.spans)) for draft in drafts]
    return list(filter(None, found)) if all(found) else []


def decide(
    store: Store, names: Sequence[str], *rulings: Ruling, seen: str | None = None, dry_run: bool = False
) -> Decided:
    """Decides the conflict in all of these flaws, or in none of them if one fails.

    Several rulings are for different spans of the same conflict. The decisions on several flaws form a batch.
    """
    checked = [ruling.checked() for ruling in rulings]

    def collect(log: LogEntries) -> None:
        views = log.look_at([look_up(log.catalog, name) for name in names], checked[0].reason)
        batch = log.seen if len(views) > 1 else None
        for view in views:
            drafts = [ruling.drafted(view, batch) for ruling in checked]
            if repeated := _already_standing(view, drafts):
                log.repeat(repeated)
            else:
                log.decide(view, drafts)

    return add_to_log(store, collect, seen, dry_run)


def decide_matching(
    store: Store, asked: Search, ruling: Ruling, seen: str | None = None, dry_run: bool = False
) -> Decided:
    """Decides, as one batch, every open conflict of the ruling's reason that the search finds.

    It replaces no standing decision, so that undoing the batch restores all that was there before.
    """
    ruling = ruling.checked()
    if ruling.spans:
        raise UsageError("a span belongs to one flaw, so give that flaw's id in place of a search")

    def collect(log: LogEntries) -> None:
        views = log.look_at(_conflicts_found(store, asked, ruling.reason), ruling.reason)
        batch = log.seen
        if seen and seen != batch:
            # If the batch was just saved, then this request is the second half of a double click.
            saved = (decision for _, decisions in _in_batch(log, seen) for decision in decisions)
            wording = ruling.author, ruling.why, ruling.prefer or None
            log.repeat(made for made in saved if _wording(made)[:3] == wording and not made.withdrawal)
            return
        for view in views:
            try:
                log.decide(view, [_on_what_is_open(view, ruling.drafted(view, batch))])
            except UsageError as error:
                log.skipped.append(Skipped(view.row.advisory_id, str(error)))

    return add_to_log(store, collect, seen, dry_run)


def _conflicts_found(store: Store, asked: Search, reason: str) -> list[LinksetRow]:
    narrowed = asked.model_copy(update={"conflict": [reason], "decision": asked.decision or "open"})
    found = search(store, narrowed, paged=False)
    if found.publishing:
        raise NotReadyError("a run is publishing, so the search may be incomplete. Try again after it.")
    if found.total > MOST_AT_ONCE:
        raise TooLargeError(f"the search finds {found.total:,} conflicts; at most {MOST_AT_ONCE:,} are decided at once")
    return [row for rows in found.pages() for row in rows]


def _on_what_is_open(view: ConflictView, draft: Decision) -> Decision:
    if not view.is_open:
        raise UsageError("it is already decided")
    spans = tuple(span for span in draft.spans if span in view.open_spans)
    if view.spans and not spans:
        raise UsageError(f"{draft.prefer} takes no side in the spans that are still open")
    return replace(draft, spans=spans)


def _in_batch(log: LogEntries, batch: str) -> list[tuple[LinksetRow | None, list[Decision]]]:
    by_flaw = ((row, [made for made in every if made.batch == batch]) for row, every in decided_linksets(log.catalog))
    return [(row, decisions) for row, decisions in by_flaw if decisions]


def _just_withdrawn(decisions: Sequence[Decision], why: str, author: str) -> list[Decision]:
    """Returns the decisions that were withdrawn last, if that was in these very words, as after a double click."""
    ended = [(decision.withdrawal, decision) for decision in decisions if decision.withdrawal]
    last = max((withdrawal.at for withdrawal, _ in ended), default=None)
    return [decision for end, decision in ended if (end.at, end.why, end.author) == (last, why, author)]


def withdraw(
    store: Store,
    names: Sequence[str],
    reason: str,
    why: str,
    author: str,
    *,
    decision_id: int | None = None,
    seen: str | None = None,
    dry_run: bool = False,
) -> Decided:
    """Withdraws the decisions on one conflict of each flaw, or only the one that has `decision_id`."""
    _check_reason(reason)
    why, author = checked_why_and_author(why, author)

    def collect(log: LogEntries) -> None:
        for view in log.look_at([look_up(log.catalog, name) for name in names], reason):
            meant = [decision for decision in view.decisions if decision_id in (None, decision.id)]
            if live := [decision for decision in meant if not decision.withdrawal]:
                log.withdraw(view, live, why, author)
            elif seen and (repeated := _just_withdrawn(meant, why, author)):
                log.repeat(repeated)
            else:
                which = "" if decision_id is None else f" {decision_id}"
                raise NotFoundError(f"{view.row.advisory_id} has no decision{which} on {reason} to withdraw")

    return add_to_log(store, collect, seen, dry_run)


def undo_batch(
    store: Store, batch: str, why: str, author: str, *, seen: str | None = None, dry_run: bool = False
) -> Decided:
    """Withdraws the decisions of a batch.

    The result lists as skipped each decision that was already withdrawn or replaced.
    """
    why, author = checked_why_and_author(why, author)

    def collect(log: LogEntries) -> None:
        by_flaw = _in_batch(log, batch)
        made = [decision for _, decisions in by_flaw for decision in decisions]
        if all(decision.withdrawal for decision in made):
            if not (seen and (repeated := _just_withdrawn(made, why, author))):
                raise NotFoundError(f"the batch {shortened(batch)!r} has no decision to withdraw")
            log.repeat(repeated)
            return
        views = {view.row.key: view for view in log.look_at((row for row, _ in by_flaw if row), made[0].reason)}
        for row, decisions in by_flaw:
            if live := [decision for decision in decisions if not decision.withdrawal]:
                log.withdraw(views[row.key] if row else None, live, why, author)
            ended = ((decision.advisory_id, decision.withdrawal) for decision in decisions)
            log.skipped += [Skipped(name, f"{end.author} has withdrawn it: {end.why}") for name, end in ended if end]

    return add_to_log(store, collect, seen, dry_run)
