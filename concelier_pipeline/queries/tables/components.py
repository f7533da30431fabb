"""Builds the table of watched products' components."""

from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.inventory import InventoryItem
from concelier_pipeline.queries.watches.inventory import Inventories
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import DamagedError
from concelier_pipeline.store.protocol import Compare, Store
from concelier_pipeline.store.tables import WATCH_LOG


class ComponentLine(NamedTuple):
    watch: str
    # `checked`, `unchecked`, `pending` or `damaged`. It is null for a past moment, unless the SBOM cannot be read.
    state: str | None
    reason: str | None = None
    purl: str | None = None
    cpe: str | None = None
    name: str | None = None
    version: str | None = None
    ecosystem: str | None = None
    release: str | None = None
    source_package: str | None = None


def component_lines(catalog: Catalog) -> Iterator[ComponentLine]:
    """Yields a line for each component, and a line without a name for each damaged watch."""
    from concelier_pipeline.queries.watches.freshness import changed_watches

    if catalog.moment:
        yield from _past_lines(catalog.store, catalog.moment.at)
        return
    inventories = Inventories(catalog.store)
    pending = changed_watches(catalog.store).union(inventories.unstored)
    for watch, item in inventories.items_of(inventories.rows):
        yield _line(watch, "unchecked" if item.unchecked else "pending" if watch in pending else "checked", item)
    yield from (ComponentLine(watch, "damaged", damage) for watch, damage in sorted(inventories.damage.items()))


def _past_lines(store: Store, at: str) -> Iterator[ComponentLine]:
    from concelier_pipeline.formats.sbom import read_sbom
    from concelier_pipeline.queries.watches.components import items_of
    from concelier_pipeline.queries.watches.stored import logged_sbom

    entries = sorted(store.select(WATCH_LOG, ("key", "sbom"), Compare("at", "<=", at)))
    for watch, number in {key.partition("\t")[0]: number for key, number in entries}.items():
        try:
            items = items_of(read_sbom(logged_sbom(store, watch, number), f"the SBOM of {watch}")) if number else []
        except DamagedError as error:
            yield ComponentLine(watch, "damaged", str(error))
        else:
            yield from (_line(watch, None, item) for item in items)


def _line(watch: str, state: str | None, item: InventoryItem) -> ComponentLine:
    return ComponentLine(
        watch=watch,
        state=state,
        reason=item.unchecked,
        purl=item.label if item.ecosystem else None,
        cpe=item.label if item.keys and not item.ecosystem else None,
        name=item.name,
        version=item.version,
        ecosystem=item.ecosystem,
        release=item.release or None,
        source_package=item.source,
    )
