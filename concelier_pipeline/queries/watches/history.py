"""Tells a watch's history: what people changed, and which findings each run then opened, changed and closed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.ids import is_slug
from concelier_pipeline.model.severity import band_rank
from concelier_pipeline.model.shapes import Band, RequiredTime, WritesEveryKey, shown
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.watch import WatchedFinding, Why
from concelier_pipeline.queries.watches.findings import component_in_words
from concelier_pipeline.store.protocol import Compare, OneOf, Store, starting_with
from concelier_pipeline.store.tables import EVENTS, WATCH_UPDATES, WATCHES, WatchAction, WatchLogRow, WatchUpdateRow
from concelier_pipeline.store.watch_log import log_entries

DEFAULT_STEPS = 20
_Change = Literal["opened", "changed", "closed"]
_CHANGES = ("opened", "changed", "closed")
_CAUSES: dict[Why, str] = {
    "sbom": "the SBOM changed",
    "advisory": "an advisory changed",
    "kev": "CISA's catalogue changed",
    "decision": "a decision began or ceased to apply",
    "vex": "a judgment or VEX statement began or ceased to apply",
    "expiry": "a judgment or decision expired",
    "coverage": "coverage changed, which fixes nothing",
    "correction": "a correction changed",
    "unwatched": "the watch was removed",
}


class WatchChange(WritesEveryKey, frozen=True):
    """Describes one change that a person made to a watch."""

    number: int
    at: RequiredTime
    author: str | None
    action: WatchAction
    summary: str
    sbom: Annotated[int | None, shown("The number of the change that brought the SBOM in force. Null after a removal.")]
    file: Annotated[str | None, shown("The name of that SBOM's file, if it had one.")]
    product: str | None
    undoes: int | None

    @classmethod
    def of(cls, row: WatchLogRow) -> "WatchChange":
        stated = row.sbom or None, row.file or None, row.product or None, row.undoes or None
        return cls(row.number, row.at, row.author or None, row.action, row.summary, *stated)


class ChangedFinding(WritesEveryKey, frozen=True):
    change: _Change
    why: Why
    purl: str
    advisory_id: str | None
    band: Band
    known_exploited: bool

    @property
    def cause(self) -> str:
        return _CAUSES[self.why]

    @property
    def component(self) -> str:
        return component_in_words(self.purl)


class WatchStep(WritesEveryKey, frozen=True):
    """Holds what one run did to a watch's findings, and the changes by people that this run was the first to see."""

    at: RequiredTime
    run_id: str | None
    pending: Annotated[bool, shown("Whether these changes still wait for a run.")]
    changes: list[WatchChange]
    opened: int = 0
    changed: int = 0
    closed: int = 0
    findings: list[ChangedFinding] = []

    @property
    def in_words(self) -> str:
        if self.pending:
            return "No run has updated the findings yet"
        if not self.run_id:
            return "An earlier release matched it"
        return f"A run opened {self.opened:,}, changed {self.changed:,} and closed {self.closed:,}"

    def by_change(self) -> dict[str, list[ChangedFinding]]:
        return {change: list(findings) for change, findings in groupby(self.findings, lambda finding: finding.change)}


class WatchHistory(WritesEveryKey, frozen=True):
    name: str
    is_watched: bool
    steps: Annotated[list[WatchStep], shown("The newest step is first.")]
    earlier_steps: Annotated[int, shown("The number of steps that the limit left out.")]
    latest: WatchChange | None
    undoable: Annotated[WatchChange | None, shown("The change that an undo would revert.")]


class _LoggedEvent(Struct):
    change: _Change
    why: Why
    finding: WatchedFinding


def watch_history(store: Store, name: str, limit: int | None = DEFAULT_STEPS) -> WatchHistory:
    """Returns the latest steps of a watch, even one that was removed. A run that changed nothing is left out."""
    if limit is not None and limit < 1:
        raise UsageError("the limit must be at least 1")
    entries = log_entries(store, name) if is_slug(name) else []
    updates = store.find(WATCH_UPDATES, *starting_with("key", f"{name}\t")) if is_slug(name) else []
    is_watched = is_slug(name) and store.count(WATCHES, OneOf("name", [name]), OneOf("removed", [0])) > 0
    if not (entries or updates or is_watched):
        raise NotFoundError(f"nothing named {shortened(name)!r} was ever watched; `concelier watch list` has the names")
    by_run = defaultdict(list)
    for update in sorted(updates, key=lambda update: (update.at, update.first_event, update.change)):
        by_run[update.run_id].append(update)
    waiting, runs = list(entries), []
    for of_run in by_run.values():
        seen, changes = max(update.change for update in of_run), []
        while waiting and waiting[-1].number <= seen:
            changes.append(WatchChange.of(waiting.pop()))
        if changes or any(update.first_event for update in of_run):
            runs.append((of_run, changes))
    steps = [WatchStep(waiting[0].at, None, True, list(map(WatchChange.of, waiting[::-1])))] if waiting else []
    total = len(steps) + len(runs)
    steps += [_step(store, name, *run) for run in runs[::-1][: limit and limit - len(steps)]]
    latest, undoable = (
        WatchChange.of(entry) if entry else None for entry in (next(iter(entries), None), undoable_entry(entries))
    )
    return WatchHistory(name, is_watched, steps, total - len(steps), latest, undoable)


def undoable_entry(entries: list[WatchLogRow]) -> WatchLogRow | None:
    """Returns the latest change that is not undone, given a watch's entries with the newest first.

    An undo is not itself undone, so each further undo goes one change further back. The first entry stays.
    """
    undone = {entry.undoes for entry in entries}
    return next((entry for entry in entries[:-1] if not entry.undoes and entry.number not in undone), None)


def _step(store: Store, name: str, updates: list[WatchUpdateRow], changes: list[WatchChange]) -> WatchStep:
    findings = sorted(_changed_findings(store, name, updates), key=_gravest_first)
    counts, last = Counter(finding.change for finding in findings), updates[-1]
    return WatchStep(
        last.at, last.run_id or None, False, changes, counts["opened"], counts["changed"], counts["closed"], findings
    )


def _changed_findings(store: Store, name: str, updates: list[WatchUpdateRow]) -> Iterator[ChangedFinding]:
    for update in (update for update in updates if update.first_event):
        span = Compare("cursor", ">=", update.first_event), Compare("cursor", "<=", update.last_event)
        for event in store.find(EVENTS[FINDING_UPDATED], *span):
            if event.source == name:
                envelope = msgspec.json.decode(event.body, type=_LoggedEvent)
                found = envelope.finding
                yield ChangedFinding(
                    envelope.change, envelope.why, found.purl, found.advisory_id, found.band, found.known_exploited
                )


def _gravest_first(finding: ChangedFinding) -> tuple[object, ...]:
    band = band_rank(finding.band)
    return _CHANGES.index(finding.change), not finding.known_exploited, -band, finding.purl, finding.advisory_id or ""
