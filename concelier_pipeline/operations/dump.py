import hashlib
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO

import msgspec
from msgspec import Raw

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.operations.dump_format import (
    COPIED,
    DUMP_FORMAT,
    MANIFEST,
    RECORDS,
    Contents,
    CopiedTable,
    DumpManifest,
    StoredRecord,
)
from concelier_pipeline.stages.link.coverage import COUNTS_KEY
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import Store, column_pages, get, get_one, pages
from concelier_pipeline.store.state import QUIET_RUN_PREFIX, STATE_KEY, load_state
from concelier_pipeline.store.tables import DOCUMENTS, OBSERVATIONS, PUBLICATIONS, UPSTREAM

_PAGE = 100


def dump(run: Run, out: IO[bytes]) -> DumpManifest:
    """The same store gives the same bytes: no time, host or random value goes in."""
    store = run.store
    with run.lease(), zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        state = load_state(store)
        last = get_one(store, PUBLICATIONS, state.publications)
        if (state.intake and state.intake.sealed) or state.linkset_events != (last.linkset_events if last else 0):
            raise ConcelierError(
                f"the last run was interrupted. Finish it with `concelier run --tenant {store.tenant}`, then dump."
            )
        files = {RECORDS: _write(archive, RECORDS, _records(store))}
        files |= {copied.file: _write(archive, copied.file, _lines(store, copied)) for copied in COPIED}
        manifest = DumpManifest(
            DUMP_FORMAT,
            store.tenant,
            state.digest,
            state.reader_version,
            state.linked_rules,
            state.sources,
            state.observation_sum,
            state.released,
            state.released_by_source,
            files,
            store.format_version,
        )
        _write(archive, MANIFEST, [msgspec.json.format(canonical_json(manifest))])
    return manifest


def _write(archive: zipfile.ZipFile, name: str, lines: Iterable[bytes]) -> Contents:
    checksum, rows = hashlib.sha256(), 0
    # Opened by name, a member is dated 1980 whatever the clock says.
    with archive.open(name, "w", force_zip64=True) as member:
        for rows, line in enumerate(lines, 1):
            checksum.update(ended := line + b"\n")
            member.write(ended)
            if rows % 1000 == 0:
                report_progress(f"Writing {name}", rows)
    return Contents(rows, checksum.hexdigest())


def _records(store: Store) -> Iterator[bytes]:
    columns = ("id", "source", "ingested_at", "feed", "origin", "run_id")
    for page in column_pages(store, OBSERVATIONS, columns, size=_PAGE):
        upstream = get(store, UPSTREAM, [facts[0] for facts in page])
        for facts in page:
            if facts[0] not in upstream:
                raise ConcelierError(f"the upstream record of observation {facts[0]} is missing from the store")
            record = Raw(decompress(upstream[facts[0]].data))
            yield canonical_json(StoredRecord(**dict(zip(columns, facts, strict=True)), record=record))


def _lines(store: Store, copied: CopiedTable) -> Iterator[bytes]:
    for page in pages(store, copied.table, size=10 if copied.packed_column else 10 * _PAGE):
        yield from (copied.line(row) for row in page if copied.table is not DOCUMENTS or _carries_over(row.key))


def _carries_over(key: str) -> bool:
    """State and counts describe this store's own build, and a run that changed nothing must not change the dump."""
    return key not in (STATE_KEY, COUNTS_KEY) and not key.startswith(QUIET_RUN_PREFIX)
