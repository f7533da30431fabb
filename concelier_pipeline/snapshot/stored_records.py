"""Reads upstream records and observations, and checks those that an earlier release stored without a checksum."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec.structs import replace

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.store.packing import (
    DamagedError,
    decompress,
    lacks_checksum,
    pack_observation,
    unpack_observation,
)
from concelier_pipeline.store.protocol import OneOf, Store, get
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


def observation_of(store: Store, observation_id: str, derived: bytes) -> Observation:
    """Unpacks an observation. One without a checksum is derived again, until the tenant's next run has done so."""
    if lacks_checksum(derived):
        # The readers are slow to import, and most commands never get here.
        from concelier_pipeline.formats.reader import derive

        [(source,)] = store.select(OBSERVATIONS, ["source"], OneOf("id", [observation_id]))
        # A record that today's readers refuse keeps its earlier reading.
        with suppress(ValueError):
            return derive(upstream_records(store, [observation_id])[observation_id], source)
    return unpack_observation(derived)


def checked_rows(store: Store, rows: Iterable[ObservationRow]) -> list[ObservationRow]:
    """Returns the rows, each with an observation that is safe to unpack."""
    return [
        replace(row, derived=pack_observation(observation_of(store, row.id, row.derived)))
        if lacks_checksum(row.derived)
        else row
        for row in rows
    ]
