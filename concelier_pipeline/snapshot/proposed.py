"""Builds linksets as they would be with some observations that are not stored. A preview shows them."""

from collections.abc import Collection, Sequence

from concelier_pipeline.linking.membership import Node
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import record_key
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.linkset_rows import build_row
from concelier_pipeline.snapshot.touched import touched_between
from concelier_pipeline.snapshot.view import View, unpack_node
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import LinksetRow, ObservationRow


class ProposedView(View):
    """Shows a catalog's observations, with each proposed observation as the current copy of its record."""

    def __init__(self, catalog: Catalog, proposed: Sequence[ObservationRow]) -> None:
        super().__init__(catalog.store, catalog.revision)
        self._catalog = catalog
        self._proposed = {row.id: row for row in proposed}
        self._current.update({record_key(row.source, row.advisory_id): row.id for row in proposed})
        self.has_edits |= any(tags.MEMBERSHIP_EDIT in row.tags for row in proposed)

    def changed_rows(self) -> dict[str, LinksetRow | None]:
        """Returns the row of each linkset that the observations can change, or None for a linkset that would be gone.

        The rows lack their `duplicate` relationships, which no match reads.
        """
        records = [record_key(row.source, row.advisory_id) for row in self._proposed.values()]
        keys = touched_between(View(self.store, self.revision), self, records)
        inputs = linkset_inputs(self, keys, with_duplicates=False)
        built = {linkset_input.key: build_row(linkset_input, self._catalog.policy) for linkset_input in inputs}
        return {key: built.get(key) for key in sorted(keys)}

    def copies(self, ids: Collection[str]) -> list[tuple[str, str, bytes]]:
        proposed = [(row.id, row.content_hash, row.derived) for row in self._proposed.values() if row.id in ids]
        return [*super().copies([name for name in ids if name not in self._proposed]), *proposed]

    def _nodes(self, condition: OneOf) -> list[Node]:
        stored, wanted = super()._nodes(condition), set(condition.values)
        proposed = (
            unpack_node(row.node)
            for row in self._proposed.values()
            if not wanted.isdisjoint(row.tags if condition.column == "tags" else [row.id])
        )
        return [*(node for node in stored if node.observation_id not in self._proposed), *proposed]
