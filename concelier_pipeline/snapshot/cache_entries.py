"""What an entry of the linkset cache holds."""

from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import fold
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.tables import CacheRow, LinksetRow


class _CachedFields(Struct, gc=False):
    """Cut out of a linkset's canonical bytes without being parsed."""

    observations: Raw
    normalized: Raw
    conflicts: Raw
    provenance: Raw


_cut_cached_fields = msgspec.json.Decoder(_CachedFields).decode


class CacheKey(NamedTuple):
    tenant: str
    advisory_id: str
    source: str

    def __str__(self) -> str:
        # Only the id can hold a colon, so the parts can be told apart.
        return ":".join(self)


def cache_entry(key: CacheKey, linkset: LinksetRow, filled_at: str) -> CacheRow:
    fields = _cut_cached_fields(decompress(linkset.body))
    document = {
        "tenantId": key.tenant,
        "advisoryId": key.advisory_id,
        "source": key.source,
        "observations": fields.observations,
        "normalized": fields.normalized,
        "conflicts": fields.conflicts,
        "provenance": fields.provenance,
        "builtByJobId": linkset.built_by,
        "createdAt": filled_at,
    }
    name = fold(key.advisory_id)
    return CacheRow(str(key), key.advisory_id, key.source, name, linkset.key, filled_at, canonical_json(document))


def warm_key(tenant: str, linkset: LinksetRow) -> CacheKey:
    """The entry that the pipeline fills, and that a request without `source` gets."""
    return CacheKey(tenant, linkset.advisory_id, linkset.source)
