"""Gives the observations that were current at one point of the revision log.

Building, checking and queries about the past all read through a view, so there is only one way to get a linkset.
"""

from collections.abc import Collection, Iterator

import msgspec

from concelier_pipeline.linking.membership import Graph, Node
from concelier_pipeline.model import tags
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
        self.graph = Graph(lambda names: self.tagged([tags.name(name) for name in names]))
        self._current: dict[str, str | None] = {}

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
        return self._nodes(OneOf("id", list(self.current(records).values())))

    def tagged(self, any_of: Collection[str]) -> list[Node]:
        ever = self._nodes(OneOf("tags", any_of))
        current = self.current([node.record for node in ever])
        return [node for node in ever if current.get(node.record) == node.observation_id]

    def copies(self, ids: Collection[str]) -> list[tuple[str, str, bytes]]:
        """Returns the id, the content hash and the packed observation of each of these copies."""
        return self.store.select(OBSERVATIONS, ("id", "content_hash", "derived"), OneOf("id", ids))

    def _nodes(self, condition: OneOf) -> list[Node]:
        if not (self.revision and condition.values):
            return []
        return [unpack_node(node) for (node,) in self.store.select(OBSERVATIONS, ["node"], condition)]
