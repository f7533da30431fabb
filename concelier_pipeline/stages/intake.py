"""Reading a run's input into the store. Nothing becomes current until the intake is sealed."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.reading import InputFile, Reading
from concelier_pipeline.model.times import now
from concelier_pipeline.stages.group_limit import refuse_oversized_groups
from concelier_pipeline.stages.observation_rows import Arrived, arrival_row, observation_row
from concelier_pipeline.stages.reports import Observed, keep_examples
from concelier_pipeline.stages.run import Run, report_progress
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import OneOf, Store, key_pages, starting_with
from concelier_pipeline.store.state import FEED_PREFIX, FeedState, Intake, Snapshot, editing_state, load_document
from concelier_pipeline.store.tables import (
    ARRIVALS,
    CARRIERS,
    OBSERVATIONS,
    REJECTIONS,
    UPSTREAM,
    ArrivalRow,
    ObservationRow,
    RejectionRow,
    UpstreamRow,
)

# All plain paths count as one feed, and all KEV catalogues as another.
PATHS_FEED = "files"
KEV_FEED = "kev"

_BATCH_FILES = 1000
_BATCH_BYTES = 4 << 20
_LARGE_FILE = 16 << 20


class Delivery(NamedTuple):
    files: Iterable[InputFile]
    feed: str = PATHS_FEED
    # It is all that the feed carries, so what is absent has been removed.
    snapshot: bool = False
    source: str | None = None
    # Its files are rejections, tried again.
    retry: bool = False


class _Label(NamedTuple):
    intake: str
    run_id: str
    feed: str
    source: str | None


@dataclass
class _Read:
    observations: list[tuple[ObservationRow, UpstreamRow]] = field(default_factory=list)
    arrivals: list[ArrivalRow] = field(default_factory=list)
    rejections: list[RejectionRow] = field(default_factory=list)
    # The feed, date and completeness of each catalogue.
    catalogues: list[tuple[str, str, bool]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: int = 0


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
        store.delete(ARRIVALS, OneOf("key", keys))


def read_delivery(run: Run, intake: Intake, delivery: Delivery, report: Observed) -> None:
    """Writes only immutable rows and this intake's own, so several may read into one intake at once."""
    store = run.store
    if delivery.snapshot:
        intake.snapshots.setdefault(delivery.feed, Snapshot())
    task = partial(_read_files, _Label(intake.id, run.id, delivery.feed, delivery.source))
    for read in _read_all(run, task, delivery.files):
        _store(store, read)
        _store_rejections(store, intake, read, settle=not delivery.retry)
        for feed, edition, complete in read.catalogues:
            snapshot = intake.snapshots.setdefault(feed, Snapshot())
            if edition > snapshot.edition:
                snapshot.edition, snapshot.unreadable = edition, 0
            snapshot.unreadable += edition == snapshot.edition and not complete
        if delivery.snapshot:
            intake.snapshots[delivery.feed].unreadable += sum(row.feed == delivery.feed for row in read.rejections)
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
        snapshot.outdated = "" < snapshot.edition < load_document(store, FEED_PREFIX + feed, FeedState).edition
    intake.sealed = True
    with editing_state(store) as state:
        if not state.intake or state.intake.id != intake.id:
            raise ConcelierError("another run took over while this one was reading. Nothing is lost; run it again.")
        state.intake = intake


def _read_all(run: Run, task: Callable[[Store, list[InputFile]], _Read], files: Iterable[InputFile]) -> Iterator[_Read]:
    # Reading takes several times a file's size, so large files are read here, one at a time.
    for large, batches in groupby(_batches(files), key=lambda batch: len(batch[-1].data) > _LARGE_FILE):
        if large:
            yield from (task(run.store, batch) for batch in batches)
        else:
            yield from in_parallel(run, task, batches)


def _batches(files: Iterable[InputFile]) -> Iterator[list[InputFile]]:
    batch: list[InputFile] = []
    size = 0
    for file in files:
        batch.append(file)
        size += len(file.data)
        if len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_files(label: _Label, store: Store, files: list[InputFile]) -> _Read:
    read = _Read(names=[file.name for file in files])
    for file in files:
        reading = read_file(file, label.source)
        read.skipped += not (reading.records or reading.rejections or reading.catalogue)
        _include(read, label, store.tenant, file.name, reading)
    # Most of a repeated input is known already, and need not travel to the writer.
    ids = OneOf("id", [row.id for row, _ in read.observations])
    known = {known_id for (known_id,) in store.select(OBSERVATIONS, ["id"], ids)}
    read.observations = [rows for rows in read.observations if rows[0].id not in known]
    return read


def _include(read: _Read, label: _Label, tenant: str, name: str, reading: Reading) -> None:
    feed, edition, at = label.feed, "", now()
    if catalogue := reading.catalogue:
        feed = f"{KEV_FEED}:{label.source}" if label.source not in (None, KEV_FEED) else KEV_FEED
        edition = catalogue.released_at or ""
        read.catalogues.append((feed, edition, catalogue.complete))
    arrived = Arrived(at, feed, name, label.run_id)
    for record in reading.records:
        row = observation_row(tenant, record, arrived)
        read.observations.append((row, UpstreamRow(row.id, compress(record.upstream))))
        read.arrivals.append(arrival_row(label.intake, row, feed, edition))
        read.warnings += [f"{row.advisory_id}: {warning}" for warning in record.observation.warnings]
    for refused in reading.rejections:
        own_id = sha256_hex(f"{feed}\t{label.source}\t{refused.name}\t".encode() + refused.data)[:24]
        source = label.source or refused.source
        read.rejections.append(
            RejectionRow(
                own_id, name, refused.name, refused.cause, source, feed, label.source, at, label.intake, 1,
                compress(refused.data),
            )
        )  # fmt: skip


def _store(store: Store, read: _Read) -> None:
    for rows in batched(read.observations, 2 * _BATCH_FILES):
        with store.transaction():
            store.add(UPSTREAM, [upstream for _, upstream in rows])
            store.add(OBSERVATIONS, [observation for observation, _ in rows])
    for arrivals in batched(read.arrivals, 2 * _BATCH_FILES):
        store.add(ARRIVALS, arrivals)


def _store_rejections(store: Store, intake: Intake, read: _Read, settle: bool) -> None:
    # A file that comes again settles its earlier rejections, and a member settles those of its archive.
    files = {name[:end] for name in read.names for end in (None, name.find("!"), name.rfind("!")) if end != -1}
    earlier = store.find(REJECTIONS, OneOf("open", [1]), OneOf("file", files)) if settle else []
    settled = [replace(row, open=0) for row in earlier if row.intake != intake.id]
    if settled or read.rejections:
        store.put(REJECTIONS, [*settled, *read.rejections])
