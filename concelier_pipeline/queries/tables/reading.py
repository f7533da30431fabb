"""The walks over a tenant that several tables share."""

from collections.abc import Iterable, Iterator

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack_linkset

_LINKSETS_AT_ONCE = 200


def each_linkset(catalog: Catalog) -> Iterator[Linkset]:
    return (unpack_linkset(row.body) for page in catalog.pages() for row in page)


def with_members(catalog: Catalog, linksets: Iterable[Linkset]) -> Iterator[tuple[Linkset, list[ScopedMember]]]:
    for batch in batched(linksets, _LINKSETS_AT_ONCE):
        observations = load_observations(catalog.store, {member for one in batch for member in one.observations})
        yield from ((linkset, scoped_members(linkset, observations)) for linkset in batch)
