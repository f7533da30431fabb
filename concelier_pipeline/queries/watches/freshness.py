"""Tells which watches' stored findings are out of date, and gives fresh findings in their place where that is quick."""

from collections.abc import Iterable
from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError, NotReadyError
from concelier_pipeline.model.times import now
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.queries.watches.findings import as_watched, by_key, with_vex
from concelier_pipeline.queries.watches.inventory import Inventories
from concelier_pipeline.queries.watches.progress import expired_by, progress_made
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.protocol import Store, highest_key
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import DECISIONS, MATCHED_WATCHES, WATCHED_PACKAGES, WATCHES

# One answer matches watches afresh up to this many components in all, which takes a few seconds.
MOST_MATCHED_AFRESH = 5000
NOT_MATCHED_YET = "no run has matched the watch since it, its judgments or the advisories changed"


class FreshFindings(NamedTuple):
    # The findings by their keys in the store.
    findings: dict[str, WatchedFinding]
    checked: int
    # The components that could not be checked, each paired with the reason.
    unchecked: list[tuple[str, str]]


def changed_watches(store: Store) -> set[str]:
    """Returns the watches that a person has added, changed or judged since a run last matched them."""
    matched = store.select(MATCHED_WATCHES, ("name", "version"))
    return {name for name, _ in set(store.select(WATCHES, ("name", "version"))).difference(matched)}


def outdated_watches(store: Store) -> set[str]:
    """Returns the watches whose stored findings may differ from a fresh match.

    If advisories or decisions have changed since the last run, or a decision has expired, every watch is returned.
    """
    made, state, expired = progress_made(store), load_state(store), expired_by(now())
    due = state.linkset_events, state.published_through, highest_key(store, DECISIONS)
    if (made.linkset_events, made.revision, made.decisions) != due or store.count(WATCHED_PACKAGES, *expired):
        return {name for (name,) in store.select(WATCHES, ["name"])}
    with_expiry = (name for (name,) in store.select(MATCHED_WATCHES, ["name"], *expired))
    return changed_watches(store).union(with_expiry)


def matched_afresh(
    store: Store, settings: Settings, inventories: Inventories, names: Iterable[str]
) -> dict[str, FreshFindings]:
    """Matches as many of these watches as fit the limit, the smallest first. Damaged watches are left out."""
    if not (sizes := sorted((inventories.rows[name].components, name) for name in names if name in inventories.rows)):
        return {}
    from concelier_pipeline.queries.watches.judgment_log import DamagedWatchError
    from concelier_pipeline.queries.watches.stored import match_watch

    fresh, left = {}, MOST_MATCHED_AFRESH
    for size, name in sizes:
        if (left := left - size) < 0:
            break
        try:
            report = match_watch(store, settings, name)
        except DamagedWatchError as error:
            inventories.damage[name] = str(error)
            continue
        except (NotFoundError, NotReadyError):
            # The tenant has no advisories to check against yet.
            break
        findings = [with_vex(as_watched(finding), finding.vex, False) for finding in report.findings]
        findings += [with_vex(as_watched(finding, True), finding.vex, True) for finding in report.suppressed]
        unchecked = [(missed.component, missed.reason) for missed in report.unchecked]
        fresh[name] = FreshFindings(by_key(name, findings), report.checked, unchecked)
    return fresh
