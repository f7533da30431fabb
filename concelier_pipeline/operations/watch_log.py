"""Stores a change to a watch together with its entry in the watch's log. The caller holds a transaction."""

from typing import Annotated

from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.model.text import counted
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.judgment_log import EarlierDocument, withdraw_everything
from concelier_pipeline.queries.watches.history import WatchChange
from concelier_pipeline.queries.watches.progress import COUNTER_KEY, WatchCounter
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.state import load_document
from concelier_pipeline.store.tables import (
    DOCUMENTS,
    INVENTORIES,
    WATCH_LOG,
    WATCHES,
    DocumentRow,
    WatchAction,
    WatchLogRow,
    WatchRow,
)
from concelier_pipeline.store.watch_log import entry_key, last_entry, start_log


class SavedWatch(WritesEveryKey, frozen=True):
    name: str
    change: Annotated[WatchChange | None, shown("What was saved. Null if the watch already was as asked.")]


def latest_entry(store: Store, name: str, row: WatchRow | None) -> WatchLogRow:
    """Returns the last entry of a watch's log. For a name that was never watched, it returns a blank entry 0."""
    if row and not last_entry(store, name):
        # The watch was too damaged for the upgrade to start its log.
        start_log(store, row)
    return last_entry(store, name) or WatchLogRow(entry_key(name, 0), "", "", "removed", "", 0, "")


def entry_after(last: WatchLogRow, action: WatchAction, author: str) -> WatchLogRow:
    key = entry_key(last.watch, last.number + 1)
    return WatchLogRow(key, now(), author, action, "", last.sbom, last.product, last.file, data=compress(b""))


def save_change(
    store: Store, row: WatchRow, entry: WatchLogRow, said: list[str], earlier: list[EarlierDocument]
) -> SavedWatch:
    entry = replace(entry, at=now(), summary=" ".join(said), documents=canonical_json(earlier).decode())
    store.add(WATCH_LOG, [entry])
    save_row(store, row, entry.at)
    return SavedWatch(row.name, WatchChange.of(entry))


def save_row(store: Store, row: WatchRow, at: str) -> None:
    counter = WatchCounter(load_document(store, COUNTER_KEY, WatchCounter).version + 1)
    store.put(DOCUMENTS, [DocumentRow(COUNTER_KEY, canonical_json(counter))])
    store.put(WATCHES, [replace(row, version=counter.version, at=at)])


def save_removal(store: Store, row: WatchRow, entry: WatchLogRow, said: list[str]) -> SavedWatch:
    earlier = withdraw_everything(store, row.name, entry.author)
    store.delete(INVENTORIES, OneOf("watch", [row.name]))
    withdrew = f", and withdrew {documents_in_words(earlier)}" if earlier else ""
    removed, entry = replace(row, removed=1, sbom=compress(b"")), replace(entry, sbom=0, file="", product="")
    return save_change(store, removed, entry, [*said, f"Stopped watching {row.name}{withdrew}."], earlier)


def documents_in_words(documents: list[EarlierDocument]) -> str:
    judgments = sum(bool(document.judgment) for document in documents)
    counts = {"VEX file": len(documents) - judgments, "judgment": judgments}
    return " and ".join(counted(count, noun) for noun, count in counts.items() if count)
