"""Logs changes to a watch's VEX documents. The caller holds a transaction, and marks the watch as changed."""

from collections.abc import Mapping

from concelier_pipeline.model.errors import NotFoundError, TooLargeError
from concelier_pipeline.queries.watches.judgment_log import documents_in_force, uploaded_documents
from concelier_pipeline.store.judgment_log import NewEntry, append
from concelier_pipeline.store.protocol import Store

MOST_VEX_DOCUMENTS = 100

# Uploaded VEX documents by name. The value None withdraws the document of that name.
VexChanges = Mapping[str, bytes | None]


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
