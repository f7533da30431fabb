"""Tells whether the stored findings are up to date with everything that they depend on."""

from msgspec import Struct

from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.times import now
from concelier_pipeline.model.watch import FindingsProgress
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.store.protocol import Compare, Store
from concelier_pipeline.store.state import load_document
from concelier_pipeline.store.tables import DECISIONS, MATCHED_WATCHES, WATCHED_PACKAGES, WATCHES

PROGRESS_KEY = "findings"
COUNTER_KEY = "watches"


class WatchCounter(Struct):
    version: int = 0


def has_watches(store: Store) -> bool:
    return bool(store.select(WATCHES, ["name"], limit=1))


def watch_version(store: Store) -> int:
    return load_document(store, COUNTER_KEY, WatchCounter).version


def progress_made(store: Store) -> FindingsProgress:
    return load_document(store, PROGRESS_KEY, FindingsProgress)


def progress_due(catalog: Present, settings: Settings) -> FindingsProgress:
    from concelier_pipeline.linking.build import RULES_VERSION
    from concelier_pipeline.queries.watches.coverage import CoverageLevels

    store, state = catalog.store, catalog.state
    last_decision = store.select(DECISIONS, ["number"], order=["-number"], limit=1)
    levels = CoverageLevels(catalog, settings) if state.publications else None
    return FindingsProgress(
        linkset_events=state.linkset_events,
        revision=state.published_through,
        decisions=last_decision[0][0] if last_decision else 0,
        watches=watch_version(store),
        coverage=levels.fingerprint if levels else "",
        unread=levels.unread if levels else {},
        code=(READER_VERSION, RULES_VERSION),
    )


def expired_by(at: str) -> tuple[Compare, Compare]:
    return Compare("expires_at", ">", ""), Compare("expires_at", "<=", at)


def why_findings_are_due(store: Store, settings: Settings) -> str | None:
    if not has_watches(store):
        return None
    made, due, expired = progress_made(store), progress_due(Present(store), settings), expired_by(now())
    reasons = {
        "a watch changed": made.watches != due.watches,
        "a decision was made or withdrawn": made.decisions != due.decisions,
        "coverage changed": (made.coverage, made.unread) != (due.coverage, due.unread),
        "findings are behind the linksets": made != due,
        "a VEX statement or a decision expired": store.count(MATCHED_WATCHES, *expired)
        or store.count(WATCHED_PACKAGES, *expired),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
