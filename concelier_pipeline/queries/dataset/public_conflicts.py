"""Tells when conflicts would have opened and closed without the hidden records.

The event log tells that for most linksets. For those that a hidden record may have touched, the log is of no use, and
the linkset is built again at each publication that revised one of its public records.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.ids import fold
from concelier_pipeline.queries.dataset.public_catalog import PublicCatalog
from concelier_pipeline.queries.history.resolutions import ConflictStep
from concelier_pipeline.queries.history.steps import Publications, built_at
from concelier_pipeline.snapshot.view import revisions_of, unpack_node
from concelier_pipeline.store.protocol import PAGE_SIZE, OneOf, Store
from concelier_pipeline.store.tables import OBSERVATIONS, PublicationRow

_LINKSETS_AT_ONCE = 200


def public_conflict_steps(catalog: PublicCatalog, hidden: frozenset[str]) -> dict[str, list[ConflictStep]]:
    """Returns the steps by key, for every id that is connected to a hidden record and so may have been such a key."""
    store, publications = catalog.store, Publications(catalog.store, catalog.publication)
    steps: dict[str, list[ConflictStep]] = {}
    public_names: set[str] = set()
    for records in batched(sorted(hidden), PAGE_SIZE):
        copies = _ever_named(store, {fold(record.partition(":")[2]) for record in records})
        hidden_names = {name for copy in copies if copy.record in hidden for name in _names(copy)}
        for node in _ever_connected(store, hidden_names):
            steps |= {name: [] for name in _names(node)}
            public_names.update(() if node.record in hidden else _names(node))
    keys_at: dict[PublicationRow, set[str]] = defaultdict(set)
    for key in public_names:
        for revision in revisions_of(store, {node.record for node in _ever_connected(store, [key])}):
            if publication := publications.of_revision(revision.cursor):
                keys_at[publication].add(key)
    for publication in sorted(keys_at, key=lambda row: row.number):
        for key, step in _steps_at(store, publication, keys_at[publication], steps):
            steps[key].append(step)
    return steps


def _steps_at(
    store: Store, publication: PublicationRow, keys: set[str], earlier: dict[str, list[ConflictStep]]
) -> Iterator[tuple[str, ConflictStep]]:
    for batch in batched(sorted(keys), _LINKSETS_AT_ONCE):
        builds = built_at(store, publication, set(batch))
        for key in batch:
            had: set[str] = set()
            for step in earlier[key]:
                had = had.difference(step.closed).union(step.opened)
            if built := builds.get(key):
                advisory_id, has = built.linkset.advisory_id, {conflict.reason for conflict in built.linkset.conflicts}
            elif had:
                advisory_id, has = earlier[key][-1].advisory_id, set()
            else:
                continue
            yield key, ConflictStep(publication, advisory_id, tuple(sorted(has - had)), tuple(sorted(had - has)))


def _names(node: Node) -> tuple[str, ...]:
    return node.edit.ids if node.edit else (*node.cves, *node.ids)


def _ever_named(store: Store, names: Collection[str]) -> list[Node]:
    """Returns every stored copy that has one of these ids, whether or not it is current or hidden."""
    return [
        unpack_node(node) for (node,) in store.select(OBSERVATIONS, ["node"], OneOf("tags", [*map(tags.name, names)]))
    ]


def _ever_connected(store: Store, names: Collection[str]) -> list[Node]:
    """Returns the copies that have these ids, and all that are chained to them by ids. A CVE makes no chain."""
    found: dict[str, Node] = {}
    asked, waiting = set(names), set(names)
    while waiting:
        nodes = _ever_named(store, waiting)
        found |= {node.observation_id: node for node in nodes}
        waiting = {name for node in nodes for name in node.ids} - asked
        asked |= waiting
    return list(found.values())
