"""Reads stored linksets and their members' observations, and finds the linksets that an id leads to."""

from collections.abc import Collection, Iterator

from concelier_pipeline.linking.scope import ScopedMember, scope
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.store.packing import unpack_linkset_row, unpack_observation
from concelier_pipeline.store.protocol import OneOf, Store, get
from concelier_pipeline.store.tables import LINKSETS, OBSERVATIONS, STAGED, LinksetRow


def leads_to(store: Store, name: str) -> list[tuple[str, str]]:
    """Returns the key and id of each published linkset that the folded id leads to."""
    for condition in (OneOf("key", [name]), *(OneOf("tags", [tag(name)]) for tag in tags.LOOKUP_ORDER)):
        if found := store.select(LINKSETS, ("key", "advisory_id"), condition):
            return sorted(found)
    return []


def latest_rows(store: Store, keys: Collection[str]) -> dict[str, LinksetRow]:
    """Returns the linksets as they will be once the staged build is published."""
    staged = dict(store.select(STAGED, ("key", "row"), OneOf("key", keys)))
    published = get(store, LINKSETS, [key for key in keys if key not in staged])
    return published | {key: unpack_linkset_row(row) for key, row in staged.items() if row}


def each_observation(store: Store, ids: Collection[str]) -> Iterator[tuple[str, Observation]]:
    """Yields each observation with its id.

    The observations are unpacked one at a time, because a batch of NVD's records would take tens of megabytes.
    """
    found = store.select(OBSERVATIONS, ("id", "derived"), OneOf("id", ids))
    return ((observation_id, unpack_observation(derived)) for observation_id, derived in found)


def load_observations(store: Store, ids: Collection[str]) -> dict[str, Observation]:
    return dict(each_observation(store, ids))


def scoped_members(linkset: Linkset, observations: dict[str, Observation]) -> list[ScopedMember]:
    members = ((m.observation_id, observations[m.observation_id], m.bundle) for m in linkset.members)
    return scope(fold(linkset.advisory_id), members, [m.observation_id for m in linkset.members if m.linked])
