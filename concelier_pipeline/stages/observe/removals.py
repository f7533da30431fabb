"""A record is removed only when a complete snapshot of its feed no longer has it."""

from collections import Counter
from collections.abc import Iterator

from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.times import now
from concelier_pipeline.snapshot.linkset_rows import Stamp
from concelier_pipeline.stages.observe.carriers import carrier_prefix
from concelier_pipeline.stages.observe.revisions import Revision, append, draft, last_revisions
from concelier_pipeline.stages.observe.rows import arrival_key
from concelier_pipeline.stages.observe.spared import not_spared
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import OneOf, Store, pages, starting_with
from concelier_pipeline.store.state import FEED_PREFIX, FeedState, Intake, editing_document, editing_state, unreadable
from concelier_pipeline.store.tables import ARRIVALS, CARRIERS, OBSERVATIONS, PATHS_FEED, CarrierRow

# A snapshot that lost more than this is more likely a broken download than a clean-up upstream.
MOST_REMOVED_PERCENT = 10


def apply_snapshot(run: Run, intake: Intake, feed: str, report: Observed) -> None:
    store, snapshot = run.store, intake.snapshots[feed]
    with editing_document(store, FEED_PREFIX + feed, FeedState) as known:
        known.edition = max(known.edition, snapshot.edition)
        known.whole_edition = snapshot.last_whole_edition
    if snapshot.outdated:
        report.warnings.insert(
            0, f"{feed}: this catalogue is older than the last one, so it revises and removes nothing"
        )
        return
    lacking = removals = 0
    keepers: Counter[str] = Counter()
    for absent, orphans, other_feeds in _absent(store, intake, feed):
        lacking += len(absent)
        removals += len(orphans)
        keepers.update(other_feeds)
        snapshot.include(unreadable(_from_files(store, absent, snapshot.blank_files)))
    too_many = 100 * removals > MOST_REMOVED_PERCENT * snapshot.carried_before
    loss = f"{removals:,} of the feed's {snapshot.carried_before:,} records"
    held = None
    if snapshot.whole_edition < snapshot.edition:
        held = f"the catalogue is incomplete, so nothing was removed; it lacks {loss}"
    elif snapshot.unreadable and removals:
        names = ", ".join(snapshot.unreadable_names) + " and more" * (
            snapshot.unreadable > len(snapshot.unreadable_names)
        )
        held = f"the snapshot has unreadable or emptied files, so nothing was removed; it lacks {loss}. See {names}"
    elif too_many and not intake.allow_removals:
        held = (
            f"the snapshot would remove {loss}, over {MOST_REMOVED_PERCENT}%, so nothing was removed. "
            "If they are really gone, run again with --allow-removals"
        )
    with editing_document(store, FEED_PREFIX + feed, FeedState) as known:
        known.held = held
        if too_many and not held:
            known.allowed_removals.setdefault(intake.run_id, removals)
    if held:
        report.held[feed] = held
    if held or snapshot.unreadable or not lacking:
        return
    if keepers:
        others = ", ".join("plain runs on other paths" if name == PATHS_FEED else name for name in sorted(keepers))
        report.warned += 1
        report.warnings.insert(
            0,
            f"{feed}: records that it no longer has stay current: {lacking - removals:,}. They also came from {others}",
        )
    for absent, orphans, _ in _absent(store, intake, feed):
        with editing_state(store) as state:
            store.delete(CARRIERS, OneOf("key", [carrier.key for carrier in absent]))
            last = last_revisions(store, orphans)
            revisions = [Revision(record, None, feed, last[record]) for record in orphans]
            append(store, state, draft(store, run.settings, revisions, Stamp(now(), intake.run_id)), report)


def _from_files(store: Store, absent: list[CarrierRow], base_names: list[str]) -> list[str]:
    """Those of these files that the absent records came in. A server's error saved over a record is no removal."""
    copies = OneOf("id", [carrier.observation_id for carrier in absent] if base_names else [])
    origins = {base_name(origin) for (origin,) in store.select(OBSERVATIONS, ["origin"], copies)}
    return sorted(origins.intersection(base_names))


def _absent(store: Store, intake: Intake, feed: str) -> Iterator[tuple[list[CarrierRow], list[str], set[str]]]:
    """What the feed carried and this snapshot lacks; the records that no other feed carries; and those other feeds."""
    snapshot = intake.snapshots[feed]
    editions = {"", snapshot.edition}
    for page in pages(store, CARRIERS, *starting_with("key", carrier_prefix(feed))):
        keys = [arrival_key(intake.id, c.record, feed, edition, c.observation_id) for c in page for edition in editions]
        arrived = {record for (record,) in store.select(ARRIVALS, ["record"], OneOf("key", keys))}
        if absent := not_spared(store, [carrier for carrier in page if carrier.record not in arrived], snapshot.spared):
            records = [carrier.record for carrier in absent]
            others = [other for other in store.find(CARRIERS, OneOf("record", records)) if other.feed != feed]
            elsewhere = {other.record for other in others}
            yield absent, [record for record in records if record not in elsewhere], {other.feed for other in others}
