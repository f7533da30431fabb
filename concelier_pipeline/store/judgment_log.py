"""Appends to the log of judgments on watches. The caller holds a transaction."""

from collections.abc import Iterable
from typing import NamedTuple

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.times import now
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import Store, highest_key
from concelier_pipeline.store.tables import JUDGMENT_LOG, JudgmentRow


class NewEntry(NamedTuple):
    watch: str
    name: str
    # The VEX document. Empty bytes withdraw the earlier document of this name.
    data: bytes
    judgment: int = 0


def judgment_entry(watch: str, judgment: int, data: bytes) -> NewEntry:
    return NewEntry(watch, f"judgment {judgment}", data, judgment)


def next_number(store: Store) -> int:
    """Returns the number of the next entry. A judgment's id is the number of its first entry."""
    return highest_key(store, JUDGMENT_LOG) + 1


def append(store: Store, entries: Iterable[NewEntry], author: str, why: str = "") -> None:
    at = now()
    rows = [
        JudgmentRow(number, entry.watch, entry.name, at, author, compress(entry.data), entry.judgment, why)
        for number, entry in enumerate(entries, next_number(store))
    ]
    store.add(JUDGMENT_LOG, rows)


def tenant_mark(store: Store) -> str:
    """Returns a text that tells this tenant from others of the same name, and that survives a dump.

    It is a hash of when the log began, so it says nothing about the tenant.
    """
    first = store.select(JUDGMENT_LOG, ("at", "author", "watch"), order=["number"], limit=1)
    return sha256_hex(canonical_json([store.tenant, first]))[:12]
