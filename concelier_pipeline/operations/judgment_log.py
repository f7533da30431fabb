"""Appends to the log of judgments on watches. The caller holds a transaction, and marks the watch as changed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError, TooLargeError
from concelier_pipeline.model.times import now
from concelier_pipeline.queries.watches.judgment_log import documents_in_force, uploaded_documents
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.tables import JUDGMENT_LOG, JudgmentRow

MOST_VEX_DOCUMENTS = 100

# Uploaded VEX documents by name. The value None withdraws the document of that name.
VexChanges = Mapping[str, bytes | None]


class NewEntry(NamedTuple):
    watch: str
    name: str
    # The VEX document. Empty bytes withdraw the earlier document of this name.
    data: bytes
    judgment: int = 0


def next_number(store: Store) -> int:
    last = store.select(JUDGMENT_LOG, ["number"], order=["-number"], limit=1)
    return int(last[0][0]) + 1 if last else 1


def append(store: Store, entries: Iterable[NewEntry], author: str, why: str = "") -> None:
    at = now()
    rows = [
        JudgmentRow(number, entry.watch, entry.name, at, author, compress(entry.data), entry.judgment, why)
        for number, entry in enumerate(entries, next_number(store))
    ]
    store.add(JUDGMENT_LOG, rows)


def log_uploads(store: Store, watch: str, changes: VexChanges, author: str) -> bool:
    """Adds the changed VEX files to the log, and tells whether there were any."""
    current = {name: document.data for name, document in uploaded_documents(store, watch).items()}
    if missing := [name for name, data in changes.items() if data is None and name not in current]:
        raise NotFoundError(f"{watch} has no VEX document {missing[0]!r}; it has: {', '.join(current) or 'none'}")
    if sum(data is not None for data in {**current, **changes}.values()) > MOST_VEX_DOCUMENTS:
        raise TooLargeError(f"a watch may have {MOST_VEX_DOCUMENTS} VEX documents")
    entries = [NewEntry(watch, name, data or b"") for name, data in changes.items() if data != current.get(name)]
    append(store, entries, author)
    return bool(entries)


def withdraw_everything(store: Store, watch: str, author: str) -> None:
    rows = (document.row for document in documents_in_force(store, watch))
    append(store, [NewEntry(watch, row.name, b"", row.judgment) for row in rows], author, "The watch was removed.")
