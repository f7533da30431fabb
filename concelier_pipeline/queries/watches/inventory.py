"""Finds components in the inventories of watched products.

An inventory is the searchable list of the components of a watch's SBOM.

An inventory is stored in the same transaction as its SBOM, so it never waits for a run. A search reads each watch's
short list of names, and unpacks the components of only those watches in which a name matches.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.inventory import InventoryItem, short_name
from concelier_pipeline.store.packing import DamagedError, decompress
from concelier_pipeline.store.protocol import OneOf, Store, column_pages
from concelier_pipeline.store.tables import INVENTORIES, WATCHES, InventoryRow

_WATCHES_AT_ONCE = 100
# Up to this many names are each searched for in a watch's text. For more names, splitting the text is quicker.
_FEW_NAMES = 8

_decode_item = msgspec.json.Decoder(InventoryItem).decode


class WatchedComponent(NamedTuple):
    watch: str
    # The purl as the SBOM has it. For a component without a purl, this is its CPE.
    purl: str
    version: str | None
    release: str
    # The key that was asked for, under which a match looks the component up. For a binary, this may be its source's.
    key: str


class Inventories:
    """Reads the inventories of a tenant's watches. Create it inside `store.snapshot()`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.watches = sorted(name for (name,) in store.select(WATCHES, ["name"], OneOf("removed", [0])))
        columns = ("watch", "components", "unidentified", "unchecked", "is_damaged")
        # The rows are read without their lists of names and components, and so hold only the counts.
        self.rows = {values[0]: InventoryRow(*values) for values in store.select(INVENTORIES, columns)}
        # A watch that was restored from an earlier release's dump has no stored inventory (the searchable list of its
        # SBOM's components) until the next run.
        self.unstored = [name for name in self.watches if name not in self.rows]
        # By watch, what is damaged and how to replace it.
        self.damage: dict[str, str] = {}
        self._derived: dict[str, InventoryRow] = {}
        # The watches whose stored inventory is missing, or in which a run has found damage.
        self.suspects = [*self.unstored, *(row.watch for row in self.rows.values() if row.is_damaged)]
        if self.suspects:
            self._inspect(self.suspects)

    def _inspect(self, names: list[str]) -> None:
        """Notes the damage of these watches, and derives the inventory of each one that has none stored."""
        from concelier_pipeline.queries.watches.components import inventory_row
        from concelier_pipeline.queries.watches.stored import damage_of, watch_row, watch_sbom

        for name in names:
            row = watch_row(self._store, name)
            if damage := damage_of(self._store, row):
                self.damage[name] = damage
            if name not in self.rows:
                try:
                    self.rows[name] = self._derived[name] = inventory_row(name, watch_sbom(row))
                except DamagedError:
                    continue

    def items_of(self, watches: Collection[str]) -> Iterator[tuple[str, InventoryItem]]:
        """Yields each component of these watches with its watch, in the order of the watches' names."""
        for watch, lines in self._lines_of(sorted(watches)):
            yield from ((watch, _decode_item(line)) for line in lines)

    def search(self, names: Collection[str] = (), parts: Collection[str] = ()) -> Iterator[tuple[str, InventoryItem]]:
        """Yields each component that has one of the names, or has one of `parts` in a name, with its watch.

        Both must be in their search form. The short names of a component's keys and CPEs count as its names, so the
        caller has to test whether a component is really the one that it wants.
        """
        wanted, places = set(names), {}
        for watch, text in self._names():
            present = wanted if len(wanted) <= _FEW_NAMES else wanted.intersection(text.split("\t"))
            needles = (*parts, *(f"\t{name}\t" for name in present))
            if found := {place for needle in needles if needle for place in _lines_with(text, needle)}:
                places[watch] = sorted(found)
        for watch, lines in self._lines_of(sorted(places)):
            yield from ((watch, _decode_item(lines[place])) for place in places[watch])

    def _names(self) -> Iterator[tuple[str, str]]:
        yield from ((row.watch, row.names) for row in self._derived.values())
        for page in column_pages(self._store, INVENTORIES, ("watch", "names"), size=_WATCHES_AT_ONCE):
            yield from page

    def _lines_of(self, watches: list[str]) -> Iterator[tuple[str, list[bytes]]]:
        for batch in batched(watches, _WATCHES_AT_ONCE):
            stored = dict(self._store.select(INVENTORIES, ("watch", "items"), OneOf("watch", batch)))
            for watch in batch:
                yield watch, decompress(stored[watch] if watch in stored else self._derived[watch].items).split(b"\n")


def _lines_with(text: str, needle: str) -> Iterator[int]:
    """Yields the number of each line that contains the needle."""
    line, counted_to, start = 0, 0, text.find(needle)
    while start >= 0:
        line, counted_to = line + text.count("\n", counted_to, start), start
        yield line
        start = text.find(needle, start + len(needle))


def watches_with(store: Store, package_keys: Collection[str]) -> list[WatchedComponent]:
    """Returns the watched components that a match looks up under any of these keys, in the order of the watches.

    A source package's key finds its binaries. A CPE's product is asked for by its `product_key`. Each call reads the
    names of all watches, so ask for many keys at once.
    """
    keys = set(package_keys)
    found = Inventories(store).search(set(map(short_name, keys))) if keys else ()
    return [
        WatchedComponent(watch, item.label, item.version, item.release, key)
        for watch, item in found
        for key in item.keys
        if key in keys
    ]
