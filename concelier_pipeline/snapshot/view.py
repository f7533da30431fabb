"""Gives the observations that were current at one point of the revision log.

Building, checking and queries about the past all read through a view, so there is only one way to get a linkset.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

import msgspec

from concelier_pipeline.linking.ignored_aliases import without_ids_of_flaw, without_ignored_aliases
from concelier_pipeline.linking.linked_graph import LinkedGraph
from concelier_pipeline.linking.membership import Graph, Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.edited_pair import EditedPair
from concelier_pipeline.store.protocol import OneOf, Store, column_pages
from concelier_pipeline.store.tables import OBSERVATIONS, REVISIONS, RevisionRow

unpack_node = msgspec.msgpack.Decoder(Node).decode


def revisions_of(store: Store, records: Collection[str]) -> list[RevisionRow]:
    """Returns all the revisions of these records, oldest first."""
    return sorted(store.find(REVISIONS, OneOf("record", records)), key=lambda row: row.cursor)


def record_pages(store: Store) -> Iterator[list[str]]:
    """Yields, in pages and in order, the key of every record that ever had a current observation."""
    for page in column_pages(store, REVISIONS, ["record"]):
        yield list(dict.fromkeys(record for (record,) in page))


class View:
    """Reads the observations that were current at one revision. A view caches its reads, so make one for each batch."""

    def __init__(self, store: Store, revision: int) -> None:
        self.store = store
        self.revision = revision
        self._current: dict[str, str | None] = {}
        self._edits: dict[str, list[EditedPair]] = {}
        self._listed: dict[str, list[Node]] = {}

    @cached_property
    def graph(self) -> LinkedGraph:
        by_aliases = Graph(lambda names: self.tagged([tags.name(name) for name in names]))
        return LinkedGraph(by_aliases, self.edits_naming if self.has_edits else None)

    @cached_property
    def has_edits(self) -> bool:
        """Tells whether the tenant ever had a membership edit. If not, no further read looks for any."""
        return bool(self.store.select(OBSERVATIONS, ["id"], OneOf("tags", [tags.MEMBERSHIP_EDIT]), limit=1))

    def edits_naming(self, names: Collection[str]) -> set[EditedPair]:
        """Returns the standing links, unlinks and refusals that name any of these folded ids."""
        if not self.has_edits:
            return set()
        missing: dict[str, list[EditedPair]] = {name: [] for name in names if name not in self._edits}
        for edit in self._latest_edits(missing) if missing else ():
            for name in () if edit.is_withdrawn else missing.keys() & edit.ids:
                missing[name].append(edit)
        self._edits.update(missing)
        return {edit for name in names for edit in self._edits[name]}

    def current(self, records: Collection[str]) -> dict[str, str]:
        """Returns the id of each record's current observation, by record. Records that have none are left out."""
        known = self._current
        if unknown := {record for record in records if record not in known}:
            known.update(dict.fromkeys(unknown))
            columns = ("cursor", "record", "change", "observation_id")
            log = self.store.select(REVISIONS, columns, OneOf("record", unknown)) if self.revision else []
            for cursor, record, change, observation_id in sorted(log):
                if cursor <= self.revision:
                    known[record] = None if change == "removed" else observation_id
        return {record: observation_id for record in records if (observation_id := known[record])}

    def nodes_of(self, records: Collection[str]) -> list[Node]:
        return self._without_ignored_aliases(self._nodes(OneOf("id", list(self.current(records).values()))))

    def tagged(self, any_of: Collection[str]) -> list[Node]:
        return self._without_ignored_aliases(self._current_nodes(any_of))

    def copies(self, ids: Collection[str]) -> list[tuple[str, str, bytes]]:
        """Returns the id, the content hash and the packed observation of each of these copies."""
        return self.store.select(OBSERVATIONS, ("id", "content_hash", "derived"), OneOf("id", ids))

    def _latest_edits(self, names: Collection[str]) -> list[EditedPair]:
        return [node.edit for node in self._current_nodes(list(map(tags.edited_id, names))) if node.edit]

    def _without_ignored_aliases(self, nodes: list[Node]) -> list[Node]:
        if not self.has_edits:
            return nodes
        return [without_ids_of_flaw(node, self.edits_naming(node.ids), self._listing) for node in self._unlinked(nodes)]

    def _unlinked(self, nodes: list[Node]) -> list[Node]:
        # This reads the edits of all the nodes in one batch.
        self.edits_naming({name for node in nodes for name in node.ids})
        return [without_ignored_aliases(node, self.edits_naming(node.ids)) for node in nodes]

    def _listing(self, name: str) -> list[Node]:
        if name not in self._listed:
            nodes = self._unlinked(self._current_nodes([tags.name(name)]))
            self._listed[name] = [node for node in nodes if name in node.cves or name in node.ids]
        return self._listed[name]

    def _current_nodes(self, any_of: Collection[str]) -> list[Node]:
        ever = self._nodes(OneOf("tags", any_of))
        current = self.current([node.record for node in ever])
        return [node for node in ever if current.get(node.record) == node.observation_id]

    def _nodes(self, condition: OneOf) -> list[Node]:
        if not (self.revision and condition.values):
            return []
        return [unpack_node(node) for (node,) in self.store.select(OBSERVATIONS, ["node"], condition)]
