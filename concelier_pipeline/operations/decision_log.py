"""Adds to the decision log: first as a preview, and then in one transaction, unless the view has become outdated."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.decision import Decision, Withdrawal
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.times import now
from concelier_pipeline.queries.conflict_view import ConflictView, seen_of_all
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.effects.comparing import DecisionEffects
from concelier_pipeline.queries.effects.report import Effects
from concelier_pipeline.queries.effects.watched import WatchedProducts
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.snapshot.decisions import decisions_of, time_of
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import DECISIONS, DecisionRow, LinksetRow


class Skipped(WritesEveryKey, frozen=True):
    advisory_id: str
    cause: str


class Decided(WritesEveryKey, frozen=True):
    decisions: Annotated[list[Decision], shown("The decisions that were made or withdrawn.")]
    skipped: Annotated[list[Skipped], shown("The flaws of a batch that were left as they are.")] = []
    replaced: Annotated[list[Decision], shown("The earlier decisions that the new ones withdrew.")] = []
    effects: Annotated[Effects | None, shown("What changes in a match. Null in a write that gave `seen`.")] = None
    seen: Annotated[str, shown("Give this with a write, to save exactly what a dry run showed.")] = ""
    batch: Annotated[str | None, shown("The batch of the decisions, which can be undone as one.")] = None


class _ChangedConflict(NamedTuple):
    view: ConflictView
    new: Sequence[Decision]
    withdrawn: Sequence[Decision]


class LogEntries:
    """Collects the entries that one request adds to the log."""

    def __init__(self, store: Store) -> None:
        self.catalog: Catalog = catalog_of(store)
        last = store.select(DECISIONS, ("number", "at"), order=["-number"], limit=1)
        self._number = last[0][0] if last else 0
        # The log stays in order of time, even if a clock is set back.
        self._at = max([now(), *(at for _, at in last)])
        self._views: list[ConflictView] = []
        self._changed: list[_ChangedConflict] = []
        self._decisions: list[Decision] = []
        self._replaced: list[Decision] = []
        self.rows: list[DecisionRow] = []
        self.skipped: list[Skipped] = []

    def look_at(self, rows: Iterable[LinksetRow], reason: str) -> list[ConflictView]:
        """Returns the flaws' conflicts of this reason. Each conflict goes into the hash `seen`."""
        by_key, at = {row.key: row for row in rows}, time_of(self.catalog)
        decisions = decisions_of(self.catalog, by_key.values())
        corrections = Corrections(self.catalog)
        views = [
            ConflictView(row, reason, decisions.get(key, ()), at, corrections.standing(key))
            for key, row in by_key.items()
        ]
        self._views += views
        return views

    @property
    def seen(self) -> str:
        return seen_of_all(self._views)

    @property
    def has_looked(self) -> bool:
        return bool(self._views)

    def decide(self, view: ConflictView, drafts: Sequence[Decision]) -> None:
        withdrawal = Withdrawal(self._at, drafts[0].author, "A later decision replaced it.")
        self._replaced += [self._withdrawn(earlier, withdrawal) for earlier in view.replaced_by(drafts)]
        made = []
        for draft in drafts:
            made.append(replace(draft, id=self._number + 1, at=self._at))
            self._add(view.row.key, 0, made[-1])
        self._decisions += view.decisions_after(made)[-len(made) :]
        self._changed.append(_ChangedConflict(view, made, view.replaced_by(drafts)))

    def withdraw(self, view: ConflictView | None, decisions: Sequence[Decision], why: str, author: str) -> None:
        """`view` is None for decisions whose flaw is gone."""
        self._decisions += [self._withdrawn(decision, Withdrawal(self._at, author, why)) for decision in decisions]
        self._changed += [_ChangedConflict(view, (), decisions)] if view else []

    def repeat(self, decisions: Iterable[Decision]) -> None:
        """Reports decisions that are already in the log as the result, because the same request came twice."""
        self._decisions += decisions

    def _withdrawn(self, decision: Decision, withdrawal: Withdrawal) -> Decision:
        self._add(fold(decision.advisory_id), decision.id, withdrawal)
        return replace(decision, state="withdrawn", withdrawal=withdrawal, open_spans=0)

    def _add(self, key: str, withdraws: int, body: object) -> None:
        self._number += 1
        self.rows.append(DecisionRow(self._number, key, self._at, withdraws, canonical_json(body)))

    def effects(self) -> Effects:
        watches = WatchedProducts(self.catalog.store)
        return Effects.joined(
            DecisionEffects(self.catalog, view.row.key, watches).of(view.decisions_after(new, withdrawn))
            for view, new, withdrawn in self._changed
            # An acknowledgment changes nothing by itself, but it may take spans over from a decision that does.
            if any(decision.prefer for decision in (*new, *view.standing))
        )

    def require_seen(self, seen: str | None) -> None:
        is_repeated = self._decisions and not self.rows
        if not seen or seen == self.seen or is_repeated:
            return
        latest = self._views[0].decisions[-1] if len(self._views) == 1 and self._views[0].decisions else None
        known = f" The latest decision is {latest.author}'s: {latest.in_words} ({latest.state})." if latest else ""
        raise OutdatedError(
            "since you looked, a source has changed its claim, or a decision was made or ended. "
            f"Nothing was saved; look again.{known}"
        )

    def result(self, effects: Effects | None) -> Decided:
        batches = {decision.batch for decision in self._decisions}
        batch = batches.pop() if len(batches) == 1 else None
        return Decided(self._decisions, self.skipped, self._replaced, effects, self.seen, batch)


def add_to_log(store: Store, collect: Callable[[LogEntries], None], seen: str | None, dry_run: bool) -> Decided:
    """Stores the entries that `collect` makes, if the conflicts are still as they were when `seen` was taken.

    A caller without `seen` has not been shown the effects, so they are worked out first. That can take a while, so it
    is done before the transaction, where it keeps no run waiting.
    """
    effects = None
    if dry_run or not seen:
        with store.snapshot():
            preview = _collected(store, collect, seen)
            effects, seen = preview.effects(), preview.seen
        if dry_run:
            return preview.result(effects)
    with store.transaction():
        entries = _collected(store, collect, seen)
        store.add(DECISIONS, entries.rows)
    return entries.result(effects)


def _collected(store: Store, collect: Callable[[LogEntries], None], seen: str | None) -> LogEntries:
    entries = LogEntries(store)
    try:
        collect(entries)
    except (UsageError, NotFoundError):
        # A request often stops fitting its conflict because the conflict has changed, which is then the better message.
        if entries.has_looked:
            entries.require_seen(seen)
        raise
    entries.require_seen(seen)
    return entries
