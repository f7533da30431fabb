"""Gives a tenant as it would be if some of its records had never arrived.

Dropping those records' rows from the tables would not do. An in-house record also shapes the rows of others: its
aliases join linksets, its claims open conflicts, and its title may lead a linkset. So the linksets are built again.
"""

import pickle
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import IO, Any, cast

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.digest import EMPTY_SUM, digest_of, updated_sum
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.snapshot.batches import row_batches
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linkset_inputs import linkset_inputs
from concelier_pipeline.snapshot.linkset_rows import build_row
from concelier_pipeline.snapshot.past import Past
from concelier_pipeline.snapshot.view import View, record_pages
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, Condition, NoneOf, OneOf, Store, Table, get
from concelier_pipeline.store.tables import PUBLICATIONS, REVISIONS, LinksetRow, PublicationRow


class _StoreWithout:
    """Reads a store as if the hidden records had no revisions. No view then has a current copy of them."""

    def __init__(self, store: Store, hidden: frozenset[str]) -> None:
        self._store, self._hidden = store, hidden

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def find(self, table: Table[Any], *where: Condition, **options: Any) -> list[Any]:
        return self._store.find(table, *self._narrowed(table, where), **options)

    def select(self, table: Table[Any], columns: Any, *where: Condition, **options: Any) -> list[tuple[Any, ...]]:
        return self._store.select(table, columns, *self._narrowed(table, where), **options)

    def _narrowed(self, table: Table[Any], where: tuple[Condition, ...]) -> tuple[Condition, ...]:
        if table is not REVISIONS:
            return where
        match where:
            case (OneOf("record", records),):
                return (OneOf("record", [str(record) for record in records if record not in self._hidden]),)
        return (*where, NoneOf("record", self._hidden))


class PublicCatalog(Past):
    """Shows a catalog without the hidden records. Its linksets are built once, and kept in `spool` for all tables."""

    def __init__(self, whole: Catalog, hidden: frozenset[str], spool: IO[bytes]) -> None:
        store = cast(Store, _StoreWithout(whole.store, hidden)) if hidden else whole.store
        super().__init__(store, _last_public_publication(whole, hidden), whole.is_latest, whole.moment)
        self._spool = spool
        self._offsets: list[int] = []
        total, self.linksets = EMPTY_SUM, 0
        for page in self._rebuilt_pages() if hidden else whole.pages():
            self._offsets.append(spool.tell())
            pickle.dump(page, spool)
            total = updated_sum(total, (row.content_hash for row in page))
            self.linksets += len(page)
            report_progress("Reading linksets", self.linksets)
        self.digest = digest_of(total)

    def pages(self) -> Iterator[list[LinksetRow]]:
        for offset in self._offsets:
            self._spool.seek(offset)
            yield pickle.load(self._spool)

    def _rebuilt_pages(self) -> Iterator[list[LinksetRow]]:
        keys: set[str] = set()
        for records in record_pages(self.store):
            view = View(self.store, self.revision)
            keys |= view.graph.keys_of(view.nodes_of(records))
        for batch in batched(sorted(keys), PAGE_SIZE):
            yield from row_batches(self._built(batch))

    def _built(self, keys: Collection[str]) -> Iterator[LinksetRow]:
        # The stamps are left out, since a hidden record's run may have set them.
        inputs = sorted(linkset_inputs(View(self.store, self.revision), keys), key=attrgetter("key"))
        return (build_row(linkset_input, self.policy) for linkset_input in inputs)


def _last_public_publication(whole: Catalog, hidden: frozenset[str]) -> PublicationRow:
    """Returns the catalog's last publication, passing over any at the end that brought only hidden records."""
    store, last = whole.store, whole.last_publication()
    while hidden and (earlier := get(store, PUBLICATIONS, [last.number - 1]).get(last.number - 1)):
        cursors = Compare("cursor", ">", earlier.revision), Compare("cursor", "<=", last.revision)
        if earlier.policy != last.policy or store.count(REVISIONS, *cursors, NoneOf("record", hidden)):
            break
        last = earlier
    return last
