"""Reading a run's input into the store. Nothing becomes current until the intake is sealed."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.model.times import now
from concelier_pipeline.stages.group_limit import refuse_oversized_groups
from concelier_pipeline.stages.reading import Label, Read, read_all
from concelier_pipeline.stages.reports import Observed, keep_examples
from concelier_pipeline.stages.run import Run, report_progress
from concelier_pipeline.store.protocol import Compare, OneOf, Store, key_pages, starting_with
from concelier_pipeline.store.state import FEED_PREFIX, FeedState, Intake, Snapshot, editing_state, load_document
from concelier_pipeline.store.tables import (
    ARRIVALS,
    CARRIERS,
    OBSERVATIONS,
    REJECTIONS,
    UPSTREAM,
)

# All plain paths count as one feed.
PATHS_FEED = "files"

_MOST_WRITTEN = 4000


class Delivery(NamedTuple):
    files: Iterable[InputFile]
    feed: str = PATHS_FEED
    # It is all that the feed carries, so what is absent has been removed.
    snapshot: bool = False
    source: str | None = None
    # Its files are rejections, tried again.
    retry: bool = False


def carrier_prefix(feed: str) -> str:
    return f"{feed}\t"


def begin_intake(run: Run, allow_removals: bool = False) -> Intake:
    """For the holder of the lease, once any sealed intake is finished. Discards what a killed run had read."""
    with editing_state(run.store) as state:
        state.intake = intake = Intake(secrets.token_hex(4), run.id, now(), allow_removals=allow_removals)
    clear_arrivals(run.store)
    return intake


def clear_arrivals(store: Store) -> None:
    for keys in key_pages(store, ARRIVALS, size=10_000):
        store.delete(ARRIVALS, Compare("key", ">=", keys[0]), Compare("key", "<=", keys[-1]))


def read_delivery(run: Run, intake: Intake, delivery: Delivery, report: Observed) -> None:
    """Writes only immutable rows and this intake's own, so several may read into one intake at once."""
    store = run.store
    if delivery.snapshot:
        intake.snapshots.setdefault(delivery.feed, Snapshot())
    for read in read_all(run, Label(intake.id, run.id, delivery.feed, delivery.source), delivery.files):
        _store(store, read)
        _store_rejections(store, intake, read, settle=not delivery.retry)
        for feed, edition, complete in read.catalogues:
            intake.snapshots.setdefault(feed, Snapshot()).include(Snapshot(edition, edition if complete else ""))
        if delivery.snapshot:
            unreadable = sum(row.feed == delivery.feed for row in read.rejections)
            intake.snapshots[delivery.feed].include(Snapshot(unreadable=unreadable, blank_files=read.blank_files))
        report.read += len(read.arrivals)
        report.skipped += read.skipped
        report.rejected += len(read.rejections)
        report.warned += len(read.warnings)
        keep_examples(report.rejections, [f"{row.name}: {row.cause}" for row in read.rejections])
        keep_examples(report.warnings, read.warnings)
        report_progress("Reading records", report.read)


def seal_intake(run: Run, intake: Intake, report: Observed) -> None:
    """From here on, a killed run is finished by the next one."""
    store = run.store
    refuse_oversized_groups(store, intake, report)
    for feed, snapshot in intake.snapshots.items():
        snapshot.carried_before = store.count(CARRIERS, *starting_with("key", carrier_prefix(feed)))
        known = load_document(store, FEED_PREFIX + feed, FeedState)
        snapshot.outdated = "" < snapshot.edition < known.edition
        snapshot.last_whole_edition = max(snapshot.whole_edition, known.whole_edition)
    intake.sealed = True
    with editing_state(store) as state:
        if not state.intake or state.intake.id != intake.id:
            raise ConcelierError("another run took over while this one was reading. Nothing is lost; run it again.")
        state.intake = intake


def _store(store: Store, read: Read) -> None:
    for rows in batched(read.observations, _MOST_WRITTEN):
        with store.transaction():
            store.add(UPSTREAM, [upstream for _, upstream in rows])
            store.add(OBSERVATIONS, [observation for observation, _ in rows])
    for arrivals in batched(read.arrivals, _MOST_WRITTEN):
        store.add(ARRIVALS, arrivals)


def _store_rejections(store: Store, intake: Intake, read: Read, settle: bool) -> None:
    # A file that comes again settles its earlier rejections, and a member settles those of its archive.
    files = {name[:end] for name in read.names for end in (None, name.find("!"), name.rfind("!")) if end != -1}
    unsettled = OneOf("open", [1]), OneOf("file", files if settle else ())
    if read.rejections or store.count(REJECTIONS, *unsettled):
        with store.transaction():
            settled = [replace(row, open=0) for row in store.find(REJECTIONS, *unsettled) if row.intake != intake.id]
            store.put(REJECTIONS, [*settled, *read.rejections])
