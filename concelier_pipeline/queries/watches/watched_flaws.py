"""Tells which watched products each flaw is a finding of. Only a caller who may see watches may be told."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from threading import Lock

from cachetools import LRUCache, cached

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import fold
from concelier_pipeline.queries.watches.progress import progress_made
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import OneOf, Store, key_pages
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import FINDINGS, WATCHES

_TENANTS_KEPT = 16
_KEYS_AT_ONCE = 20_000


def watches_by_flaw(catalog: Catalog) -> Mapping[str, list[str]]:
    """Returns the sorted names of the watches, by the key of each flaw that is a finding of theirs.

    Suppressed findings count too, except at a past moment, of which only the open findings are known.
    """
    store = catalog.store
    if catalog.moment:
        from concelier_pipeline.queries.watches.findings import stored_findings

        return _grouped((watch, fold(finding.advisory_id or "")) for watch, _, _, finding in stored_findings(catalog))
    watches = tuple(sorted(store.select(WATCHES, ("name", "at"), OneOf("removed", [0]))))
    if not watches:
        return {}
    state = load_state(store)
    version = store.address, watches, state.linkset_sum, state.finding_events, canonical_json(progress_made(store))
    return _of_stored_findings(store, {name for name, _ in watches}, version)


@cached(LRUCache(_TENANTS_KEPT), key=lambda _store, _watches, version: version, lock=Lock())
def _of_stored_findings(store: Store, watches: set[str], version: Hashable) -> Mapping[str, list[str]]:
    """Reads the key of every finding. A server does so once for each `version`, and not for each page of a search."""
    keys = (key.split("\t") for page in key_pages(store, FINDINGS, size=_KEYS_AT_ONCE) for key in page)
    return _grouped((watch, flaw) for watch, *_, flaw in keys if watch in watches)


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    watches = defaultdict(set)
    for watch, flaw in pairs:
        watches[flaw].add(watch)
    return {flaw: sorted(names) for flaw, names in watches.items() if flaw}
