"""Iterates over a tenant's linksets, in the ways that several tables share."""

from collections.abc import Callable, Iterator

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.packing import unpack_linkset

_LINKSETS_AT_ONCE = 200


def each_linkset(catalog: Catalog) -> Iterator[Linkset]:
    return (unpack_linkset(row.body) for page in catalog.pages() for row in page)


def with_members(
    catalog: Catalog, wanted: Callable[[Linkset], object] = bool
) -> Iterator[tuple[Linkset, list[ScopedMember]]]:
    for rows in (batch for page in catalog.pages() for batch in batched(page, _LINKSETS_AT_ONCE)):
        linksets = list(filter(wanted, (unpack_linkset(row.body) for row in rows)))
        observations = load_observations(
            catalog.store, {member for linkset in linksets for member in linkset.observations}
        )
        yield from ((linkset, scoped_members(linkset, observations)) for linkset in linksets)
