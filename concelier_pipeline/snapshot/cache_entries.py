"""Builds the entries of the linkset cache."""

from typing import NamedTuple

import msgspec
from msgspec import Raw, defstruct
from msgspec.structs import asdict

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.documents import CACHED_FIELDS, CacheDocument
from concelier_pipeline.model.ids import fold
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.tables import CacheRow, LinksetRow

# This decoder cuts the cached fields out of a linkset's canonical bytes without parsing the fields.
_cut_cached_fields = msgspec.json.Decoder(defstruct("CachedFields", [(name, Raw) for name in CACHED_FIELDS])).decode


class CacheKey(NamedTuple):
    tenant: str
    advisory_id: str
    source: str

    def __str__(self) -> str:
        # Only the id can hold a colon, so the parts can be told apart.
        return ":".join(self)


def cache_entry(key: CacheKey, linkset: LinksetRow, filled_at: str, body: bytes | None = None) -> CacheRow:
    """Makes an entry. A caller that has decompressed the linkset's body already may pass it as `body`."""
    document = CacheDocument(
        tenant_id=key.tenant,
        advisory_id=key.advisory_id,
        source=key.source,
        built_by_job_id=linkset.built_by,
        created_at=filled_at,
        **asdict(_cut_cached_fields(body or decompress(linkset.body))),
    )
    name = fold(key.advisory_id)
    return CacheRow(str(key), key.advisory_id, key.source, name, linkset.key, filled_at, canonical_json(document))


def warm_key(tenant: str, linkset: LinksetRow) -> CacheKey:
    """Returns the key of the entry that the pipeline fills, which is the entry that a request without `source` gets."""
    return CacheKey(tenant, linkset.advisory_id, linkset.source)
