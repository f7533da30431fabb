"""Bringing a store of an earlier format up to today's.

New tables, columns and indexes need no code: they are added from `tables.py`. A conversion is only for a column whose
default is not good enough. What is derived from upstream records needs none either, since a run derives it again.
"""

from collections.abc import Callable

from msgspec.structs import replace

from concelier_pipeline.model.progress import notify, report_progress
from concelier_pipeline.store.protocol import FORMAT_VERSION, OneOf, Store, pages, starting_with, write_lease
from concelier_pipeline.store.tables import CARRIERS, OBSERVATIONS, PATHS_FEED


def _give_carriers_their_origin(store: Store) -> None:
    """Format 1 knows a record's file only from its first arrival."""
    done = 0
    for page in pages(store, CARRIERS, *starting_with("key", f"{PATHS_FEED}\t")):
        lacking = [carrier for carrier in page if not carrier.origin]
        copies = OneOf("id", [carrier.observation_id for carrier in lacking])
        arrivals = store.select(OBSERVATIONS, ("id", "feed", "origin"), copies)
        origins = {observation_id: origin for observation_id, feed, origin in arrivals if feed == PATHS_FEED}
        store.put(CARRIERS, [replace(one, origin=origins.get(one.observation_id, "")) for one in lacking])
        done += len(page)
        report_progress("Migrating the store", done)


# By the format that it leads to. A killed migration starts over, so each must be safe to run on its own result.
_CONVERSIONS: dict[int, Callable[[Store], None]] = {2: _give_carriers_their_origin}


def convert_rows(store: Store, written_in_format: int) -> None:
    """For rows that an earlier release wrote, be it in this store or in the one that a dump was made from."""
    for version, convert in sorted(_CONVERSIONS.items()):
        if version > written_in_format:
            convert(store)


def migrate(store: Store, wait_seconds: float) -> None:
    """The new format is recorded last, so a migration that is killed is run again by the next writer."""
    if store.format_version < FORMAT_VERSION:
        with write_lease(store, wait_seconds):
            notify(f"Migrating tenant {store.tenant!r} from store format {store.format_version} to {FORMAT_VERSION}.")
            store.extend_tables()
            convert_rows(store, store.format_version)
            store.mark_migrated()
