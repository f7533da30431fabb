"""Reads upstream records. Records that an earlier release stored have no checksum, and are checked by their hash."""

from collections.abc import Collection
from contextlib import suppress

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import (
    DamagedError,
    decompress,
    lacks_checksum,
)
from concelier_pipeline.store.protocol import OneOf, Store, get
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import OBSERVATIONS, UPSTREAM, ObservationRow


def upstream_records(store: Store, ids: Collection[str]) -> dict[str, bytes]:
    """Returns each observation's upstream record as JSON. Raises DamagedError if one is damaged or missing."""
    rows = get(store, UPSTREAM, ids)
    unchecked = [row.id for row in rows.values() if lacks_checksum(row.data)]
    hashes = dict(store.select(OBSERVATIONS, ("id", "content_hash"), OneOf("id", unchecked))) if unchecked else {}
    records = {}
    for observation_id in ids:
        with suppress(KeyError, DamagedError):
            record = decompress(rows[observation_id].data)
            if observation_id not in hashes or sha256_hex(record) == hashes[observation_id]:
                records[observation_id] = record
                continue
        raise DamagedError(f"the upstream record of observation {observation_id}")
    return records


def current_copy(store: Store, row: ObservationRow) -> ObservationRow | None:
    """Returns the current copy of the row's record, which may be the row itself. A removed record has none."""
    current = View(store, load_state(store).revisions).current([record_key(row.source, row.advisory_id)])
    return next(iter(get(store, OBSERVATIONS, list(current.values())).values()), None)
