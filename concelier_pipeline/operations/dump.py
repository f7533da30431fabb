"""Writes a tenant to a dump file, from which `restore` can build the tenant again."""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.operations.dump_format import (
    COPIED,
    DUMP_FORMAT,
    MANIFEST,
    RECORDS,
    CopiedTable,
    DumpManifest,
    FileSummary,
    StoredRecord,
)
from concelier_pipeline.queries.watches.progress import PROGRESS_KEY
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.snapshot.stored_records import upstream_records
from concelier_pipeline.stages.damage.derived_rows import tenant_state
from concelier_pipeline.stages.damage.remedies import REMEDIES
from concelier_pipeline.stages.damage.scan import inspected_pages, name_of
from concelier_pipeline.stages.link.coverage import COUNTS_KEY
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import LOST, DamagedError, decompress
from concelier_pipeline.store.protocol import Inspected, Store, Table, pages, write_lease
from concelier_pipeline.store.state import QUIET_RUN_PREFIX, STATE_KEY, TenantState, load_state
from concelier_pipeline.store.tables import (
    DOCUMENTS,
    OBSERVATIONS,
    PROBLEMS,
    PUBLICATIONS,
    REVISIONS,
    ObservationRow,
)

_PAGE = 100


def dump(run: Run, out: IO[bytes]) -> DumpManifest:
    """Writes the dump. The same store gives the same bytes, since no time, host or random value goes in.

    If the store turns out to be damaged, the dump starts again, and takes each damaged row as a replay would mend it.
    """
    with write_lease(run.store, run.settings.lease_wait_seconds):
        try:
            return _dump(run.store, _SoundRows(run), out)
        except DamagedError:
            out.seek(0)
            out.truncate()
            return _dump(run.store, _SalvagedRows(run), out)


class _SoundRows:
    """Reads a store in the order of its keys, and raises DamagedError at any damage."""

    def __init__(self, run: Run) -> None:
        self.run, self.store = run, run.store
        self.lost: list[str] = []
        self.lacks_records = False

    def state(self) -> TenantState:
        return load_state(self.store)

    def rows(self, table: Table[Any]) -> Iterator[Any]:
        for page in pages(self.store, table, size=10 if table.compressed else 10 * _PAGE):
            for row in page:
                # A value that an earlier replay gave up as lost must still be named in the dump's list of losses.
                if any(getattr(row, column) == LOST for column in table.compressed):
                    raise DamagedError
                yield row

    def records(self) -> Iterator[StoredRecord]:
        for page in pages(self.store, OBSERVATIONS, size=_PAGE):
            upstream = upstream_records(self.store, [row.id for row in page])
            yield from (_stored_record(row, upstream[row.id]) for row in page)


class _SalvagedRows(_SoundRows):
    """Reads past damage, and notes what is lost."""

    def state(self) -> TenantState:
        try:
            return super().state()
        except DamagedError:
            return tenant_state(self.store)

    def rows(self, table: Table[Any]) -> Iterator[Any]:
        try:
            for page in inspected_pages(self.store, table):
                for found in page:
                    if found.damaged:
                        yield from self._mended(table, found)
                    # The findings' progress is left out, so the restored tenant's next run matches every watch again.
                    elif table is not DOCUMENTS or found.row.key != PROGRESS_KEY:
                        yield found.row
        except DamagedError as error:
            self._lose(table, f"{table.name}: some of its rows cannot be reached: {error}")

    def _mended(self, table: Table[Any], found: Inspected) -> Sequence[Any]:
        try:
            remedy = REMEDIES[table](self.run, found)
        except DamagedError:
            self._lose(table, f"{name_of(table, found)}: it is damaged, and so is what it is derived from")
            return ()
        self.lost += [f"{name_of(table, found)}: {remedy.loss}"] if remedy.loss else []
        return remedy.rows

    def _lose(self, table: Table[Any], loss: str) -> None:
        self.lost.append(loss)
        self.lacks_records |= table in (OBSERVATIONS, REVISIONS, PROBLEMS)

    def records(self) -> Iterator[StoredRecord]:
        for row in self.rows(OBSERVATIONS):
            try:
                yield _stored_record(row, upstream_records(self.store, [row.id])[row.id])
            except DamagedError:
                self.lost.append(f"the upstream record of {row.source}:{row.advisory_id}. Read its source again")
                kept = replace(row, reader_version=0, derived=decompress(row.derived))
                yield replace(_stored_record(row, b"null"), observation=kept)


def _stored_record(row: ObservationRow, record: bytes) -> StoredRecord:
    return StoredRecord(row.id, row.source, row.ingested_at, row.feed, row.origin, row.run_id, Raw(record))


def _dump(store: Store, source: _SoundRows, out: IO[bytes]) -> DumpManifest:
    state = source.state()
    require_restored(store, state)
    last = max(source.rows(PUBLICATIONS), key=lambda row: row.number, default=None)
    if (state.intake and state.intake.sealed) or state.linkset_events != (last.linkset_events if last else 0):
        raise ConcelierError(
            f"the last run was interrupted. Finish it with `concelier run --tenant {store.tenant}`, then dump."
        )
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        files = {RECORDS: _write(archive, RECORDS, map(canonical_json, source.records()))}
        files |= {copied.file: _write(archive, copied.file, _lines(source, copied)) for copied in COPIED}
        manifest = DumpManifest(
            DUMP_FORMAT,
            store.tenant,
            last.digest if last else state.digest,
            state.reader_version,
            state.linked_rules,
            state.sources,
            state.observation_sum,
            state.released,
            state.released_by_source,
            files,
            store.format_version,
            tuple(dict.fromkeys(source.lost)),
            source.lacks_records,
        )
        _write(archive, MANIFEST, [msgspec.json.format(canonical_json(manifest))])
    return manifest


def _write(archive: zipfile.ZipFile, name: str, lines: Iterable[bytes]) -> FileSummary:
    checksum, rows = hashlib.sha256(), 0
    # Opened by name, a member is dated 1980 whatever the clock says.
    with archive.open(name, "w", force_zip64=True) as member:
        for rows, line in enumerate(lines, 1):
            checksum.update(ended := line + b"\n")
            member.write(ended)
            if rows % 1000 == 0:
                report_progress(f"Writing {name}", rows)
    return FileSummary(rows, checksum.hexdigest())


def _lines(source: _SoundRows, copied: CopiedTable) -> Iterator[bytes]:
    rows = source.rows(copied.table)
    return (copied.line(row) for row in rows if copied.table is not DOCUMENTS or _belongs_in_dump(row.key))


def _belongs_in_dump(key: str) -> bool:
    """Tells whether a row of the documents table belongs in a dump.

    The state and the counts describe this store's own build, so they are left out. So are the notes of runs that
    changed nothing, since such a run must not change the dump.
    """
    return key not in (STATE_KEY, COUNTS_KEY) and not key.startswith(QUIET_RUN_PREFIX)
