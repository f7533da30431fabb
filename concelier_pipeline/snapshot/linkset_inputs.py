"""Gathers from a view what the linking rules need to build linksets."""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from concelier_pipeline.linking.build import LinkedObservation, LinksetInput
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.linkset import Relationship
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.snapshot.duplicates import duplicates_of
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import unpack_observation


def linkset_inputs(view: View, keys: Collection[str], with_duplicates: bool = True) -> list[LinksetInput]:
    """Returns the input for building each of these linksets. A key that has no linkset in the view is left out.

    Without `with_duplicates`, the linksets lack their `duplicate` relationships, which are slow to find.
    """
    members, linkset_ids = view.graph.members(keys)
    found = {node.observation_id: node for nodes in members.values() for node in nodes}
    observations = {
        observation_id: LinkedObservation(
            observation_id,
            content_hash,
            _without_ignored(unpack_observation(derived), found[observation_id].ignored),
            linkset_ids[observation_id],
            found[observation_id].ids,
        )
        for observation_id, content_hash, derived in view.copies(found)
    }
    # The ids by which other records can name each linkset. A bundle's ids count only in its own linkset.
    names = {
        key: {key}.union(
            *(n.ids for n in nodes if len(linkset_ids[n.observation_id]) == 1 or fold(n.advisory_id) == key),
        )
        for key, nodes in members.items()
    }
    inbound = defaultdict(list)
    for node in view.tagged([tags.target(name) for ids in names.values() for name in ids]):
        for kind, target in node.edges:
            inbound[fold(target)].append(Relationship(kind, node.advisory_id, target))
    duplicate_edges = duplicates_of(view, members) if with_duplicates else {}
    held_by_links = view.graph.held_by_links(members)
    return [
        LinksetInput(
            key,
            [observations[node.observation_id] for node in nodes],
            [*(edge for name in names[key] for edge in inbound.get(name, ())), *duplicate_edges.get(key, ())],
            held_by_links.get(key, frozenset()),
        )
        for key, nodes in members.items()
    ]


def _without_ignored(observation: Observation, ignored: tuple[str, ...]) -> Observation:
    if not ignored:
        return observation
    return replace(observation, aliases=tuple(name for name in observation.aliases if fold(name) not in ignored))
