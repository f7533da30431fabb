"""Gives a catalog as it would be after some of its linksets were replaced, without storing anything."""

from collections.abc import Collection, Iterator, Mapping
from heapq import merge
from operator import attrgetter

from concelier_pipeline.model import tags
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.snapshot.batches import row_batches
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.tables import LinksetRow, PublicationRow


class ChangedCatalog:
    """`changed` has the new row of each changed linkset by key, or None for a linkset that would be gone."""

    def __init__(self, catalog: Catalog, changed: Mapping[str, LinksetRow | None]) -> None:
        self.store, self.is_latest, self.moment = catalog.store, catalog.is_latest, catalog.moment
        self._catalog, self._changed = catalog, changed
        self._new = {key: row for key, row in sorted(changed.items()) if row}

    @property
    def revision(self) -> int:
        return self._catalog.revision

    @property
    def policy(self) -> Policy:
        return self._catalog.policy

    def last_publication(self) -> PublicationRow:
        return self._catalog.last_publication()

    def leads_to(self, name: str) -> list[tuple[str, str]]:
        unchanged = self._catalog.rows([key for key, _ in self._catalog.leads_to(name) if key not in self._changed])
        rows = [*unchanged.values(), *self._new.values()]
        found = [row for row in rows if row.key == name]
        for tag in tags.LOOKUP_ORDER:
            found = found or [row for row in rows if tag(name) in row.tags]
        return sorted((row.key, row.advisory_id) for row in found)

    def rows(self, keys: Collection[str]) -> dict[str, LinksetRow]:
        unchanged = self._catalog.rows([key for key in keys if key not in self._changed])
        return unchanged | {key: self._new[key] for key in keys if key in self._new}

    def match_indexes(self, keys: Collection[str]) -> list[tuple[str, bytes | None]]:
        unchanged = self._catalog.match_indexes([key for key in keys if key not in self._changed])
        return [*unchanged, *((key, row.match_index) for key, row in self._new.items() if key in keys)]

    def match_indexes_about(self, wanted: Collection[str]) -> list[tuple[str, bytes | None]]:
        unchanged = (pair for pair in self._catalog.match_indexes_about(wanted) if pair[0] not in self._changed)
        new = ((key, row.match_index) for key, row in self._new.items() if not set(wanted).isdisjoint(row.tags))
        return [*unchanged, *new]

    def pages(self) -> Iterator[list[LinksetRow]]:
        unchanged = (row for page in self._catalog.pages() for row in page if row.key not in self._changed)
        return row_batches(merge(unchanged, self._new.values(), key=attrgetter("key")))
