"""Checks a dump file, and restores it into an empty tenant."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from concelier_pipeline.formats.reader import derive
from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.model.problems import rejected
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.reading import Record
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.dump_format import (
    DUMP_FORMAT,
    MANIFEST,
    RECORDS,
    DumpManifest,
    StoredRecord,
    Versioned,
)
from concelier_pipeline.snapshot.cache_entries import cache_entry, warm_key
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.stages.changed_linksets import touched_keys
from concelier_pipeline.stages.checks.totals import recount
from concelier_pipeline.stages.findings.earlier_acceptances import migrate_earlier_acceptances
from concelier_pipeline.stages.observe.read.rows import Arrived, ReadContext, observation_row, problem_row
from concelier_pipeline.stages.run import Run
from concelier_pipeline.stages.workers import in_parallel
from concelier_pipeline.store.migrations import convert_rows
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import FORMAT_VERSION, OneOf, Store, get_one, highest_key, key_pages, write_lease
from concelier_pipeline.store.state import STATE_KEY, TenantState, editing_state, load_state
from concelier_pipeline.store.tables import (
    CACHE,
    DOCUMENTS,
    EVENTS,
    LINK_QUEUE,
    LINKSETS,
    OBSERVATIONS,
    PATHS_FEED,
    PROBLEMS,
    PUBLICATIONS,
    REVISIONS,
    TABLES,
    UPSTREAM,
    WATCHES,
    CacheRow,
    LinksetRow,
    ObservationRow,
    PublicationRow,
    QueueRow,
    UpstreamRow,
)

_BATCH_BYTES = 2 << 20
_MOST_MANIFEST_BYTES = 16 << 20
# All the ways in which `zipfile` reports damage.
_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)


def checked_manifest(path: Path) -> DumpManifest:
    """Checks the whole dump against its hashes, and returns its manifest. This runs before anything is changed."""
    with path.open("rb") as file:
        try:
            return _checked_manifest(zipfile.ZipFile(file))
        except _BROKEN as error:
            raise ConcelierError(f"{path} is damaged, cut short or no dump ({error}). Nothing was changed.") from None


def _checked_manifest(archive: zipfile.ZipFile) -> DumpManifest:
    text = archive.open(MANIFEST).read(_MOST_MANIFEST_BYTES)
    if (version := msgspec.json.decode(text, type=Versioned).concelier_dump) > DUMP_FORMAT:
        raise ConcelierError(f"this dump has format {version}, from a newer release. Upgrade concelier-pipeline.")
    manifest = msgspec.json.decode(text, type=DumpManifest)
    for name in (RECORDS, *(copied.file for copied in manifest.copied)):
        report_progress(f"Checking {name}", 0)
        checksum = hashlib.sha256()
        with archive.open(name) as member:
            for chunk in iter(partial(member.read, _BATCH_BYTES), b""):
                checksum.update(chunk)
        if checksum.hexdigest() != manifest.files[name].sha256:
            raise ValueError(f"{name} does not have the hash that the manifest gives")
    return manifest


def restore(run: Run, path: Path, manifest: DumpManifest) -> TenantState:
    """Restores a dump into a tenant that has no observations.

    Events keep their ids and stay released, so none is emitted again.
    """
    store = run.store
    with write_lease(store, run.settings.lease_wait_seconds), zipfile.ZipFile(path) as archive:
        _clear_tenant(store)
        done = 0
        for rows in in_parallel(run, _derived, _batches(archive, RECORDS)):
            with store.transaction():
                store.add(UPSTREAM, [upstream for _, upstream in rows if upstream])
                store.add(OBSERVATIONS, [observation for observation, _ in rows])
            done += len(rows)
            report_progress("Deriving observations", done, manifest.files[RECORDS].rows)
        for copied in manifest.copied:
            report_progress(f"Copying {copied.file}", 0)
            for lines in _batches(archive, copied.file):
                store.add(copied.table, map(copied.row, lines))
        convert_rows(store, manifest.store_format)
        last = get_one(store, PUBLICATIONS, highest_key(store, PUBLICATIONS))
        if manifest.lacks_records:
            _withdraw_coverage(store, last)
        if last:
            _republish(run, last)
        totals = recount(store)
        with editing_state(store) as state:
            _resume(store, state, manifest, last)
            state.linkset_sum, state.tally = totals
        if manifest.store_format < FORMAT_VERSION:
            migrate_earlier_acceptances(run)
    return state


def _withdraw_coverage(store: Store, last: PublicationRow | None) -> None:
    """Leaves every package unchecked until a person dismisses the problem, since any package may lack a record."""
    cause = "the dump lacks records that were damaged. Read every source again, run a replay, and dismiss this"
    context = ReadContext("", "restore", PATHS_FEED, None)
    store.put(PROBLEMS, [problem_row(context, "restore", now(), rejected("restore", cause))])
    store.put(PUBLICATIONS, [replace(last, coverage="")] if last else [])


def _clear_tenant(store: Store) -> None:
    state = load_state(store)
    if not state.restoring and (state.revisions or store.count(WATCHES) or (state.intake and state.intake.sealed)):
        raise ConcelierError(
            f"tenant {store.tenant!r} already holds observations or watches, and a restore never overwrites. "
            "Restore into another home or store."
        )
    with editing_state(store) as state:
        state.restoring = True
    for table in TABLES:
        for keys in key_pages(store, table):
            store.delete(table, OneOf(table.key, [key for key in keys if (table, key) != (DOCUMENTS, STATE_KEY)]))


def _batches(archive: zipfile.ZipFile, name: str) -> Iterator[list[bytes]]:
    with archive.open(name) as member:
        yield from iter(partial(member.readlines, _BATCH_BYTES), [])


def _derived(store: Store, lines: list[bytes]) -> list[tuple[ObservationRow, UpstreamRow | None]]:
    rows: list[tuple[ObservationRow, UpstreamRow | None]] = []
    for line in lines:
        try:
            stored = msgspec.json.decode(line, type=StoredRecord)
            if kept := stored.observation:
                rows.append((replace(kept, derived=compress(kept.derived)), None))
                continue
            record = Record(bytes(stored.record), derive(bytes(stored.record), stored.source))
        except ValueError as error:
            raise ConcelierError(f"a record in the dump cannot be read: {error}") from None
        row = observation_row(
            store.tenant, record, Arrived(stored.ingested_at, stored.feed, stored.origin, stored.run_id)
        )
        if row.id != stored.id:
            raise ConcelierError(f"the record of observation {stored.id} in the dump does not give that id")
        rows.append((row, UpstreamRow(row.id, compress(record.upstream))))
    return rows


def _republish(run: Run, publication: PublicationRow) -> None:
    store = run.store
    for keys in touched_keys(run, 0, publication.revision):
        store.add(LINK_QUEUE, map(QueueRow, keys))
    done, total = 0, store.count(LINK_QUEUE)
    for keys, rows, entries in in_parallel(run, partial(_as_published, publication), key_pages(store, LINK_QUEUE)):
        with store.transaction():
            store.add(LINKSETS, rows)
            store.add(CACHE, entries)
            store.delete(LINK_QUEUE, OneOf("key", keys))
        done += len(keys)
        report_progress("Linking", done, total)


def _as_published(
    publication: PublicationRow, store: Store, keys: list[str]
) -> tuple[list[str], list[LinksetRow], list[CacheRow]]:
    rows = list(Past(store, publication).rows(keys).values())
    return keys, rows, [cache_entry(warm_key(store.tenant, row), row, row.created_at) for row in rows]


def _resume(store: Store, state: TenantState, manifest: DumpManifest, last: PublicationRow | None) -> None:
    """Sets the restored tenant's state. Revisions that were unpublished in the dump wait for the next run."""
    state.restoring, state.intake = False, None
    state.revisions = highest_key(store, REVISIONS)
    state.cached_through = state.linkset_events = last.linkset_events if last else 0
    state.finding_events = max(highest_key(store, EVENTS[FINDING_UPDATED]), manifest.released.get(FINDING_UPDATED, 0))
    state.sources, state.observation_sum = manifest.sources, manifest.observation_sum
    state.released, state.released_by_source = manifest.released, manifest.released_by_source
    state.reader_version, state.linked_rules = READER_VERSION, RULES_VERSION
    state.published_build = state.build = state.build + 1
    state.publications = last.number if last else 0
    state.linked_through = state.published_through = last.revision if last else 0
    state.linked_policy = msgspec.json.decode(last.policy, type=Policy) if last else Policy()
