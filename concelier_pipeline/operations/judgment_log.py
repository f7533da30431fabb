"""Logs changes to a watch's VEX documents. The caller holds a transaction, and marks the watch as changed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from concelier_pipeline.model.errors import NotFoundError, TooLargeError
from concelier_pipeline.queries.watches.judgment_log import documents_in_force, opened, uploaded_documents
from concelier_pipeline.store.judgment_log import NewEntry, append
from concelier_pipeline.store.protocol import Compare, OneOf, Store, get
from concelier_pipeline.store.tables import JUDGMENT_LOG

MOST_VEX_DOCUMENTS = 100

# Uploaded VEX documents by name. The value None withdraws the document of that name.
VexChanges = Mapping[str, bytes | None]


_REMOVED = "The watch was removed."


class EarlierDocument(NamedTuple):
    """Says what was in force under a name before a change, so that the change can be undone."""

    name: str
    judgment: int
    # The number of that document's entry in the log, or 0 if nothing had the name.
    number: int


def log_uploads(store: Store, watch: str, changes: VexChanges, author: str) -> list[EarlierDocument]:
    """Adds the changed VEX files to the log, and returns what each took the place of."""
    uploaded = uploaded_documents(store, watch)
    current = {name: document.data for name, document in uploaded.items()}
    if missing := [name for name, data in changes.items() if data is None and name not in current]:
        raise NotFoundError(f"{watch} has no VEX document {missing[0]!r}; it has: {', '.join(current) or 'none'}")
    if sum(data is not None for data in {**current, **changes}.values()) > MOST_VEX_DOCUMENTS:
        raise TooLargeError(f"a watch may have {MOST_VEX_DOCUMENTS} VEX documents")
    entries = [NewEntry(watch, name, data or b"") for name, data in changes.items() if data != current.get(name)]
    append(store, entries, author)
    numbers = {name: document.row.number for name, document in uploaded.items()}
    return [EarlierDocument(entry.name, 0, numbers.get(entry.name, 0)) for entry in entries]


def withdraw_everything(store: Store, watch: str, author: str) -> list[EarlierDocument]:
    rows = [document.row for document in documents_in_force(store, watch)]
    append(store, [NewEntry(watch, row.name, b"", row.judgment) for row in rows], author, _REMOVED)
    return [EarlierDocument(row.name, row.judgment, row.number) for row in rows]


def restore_documents(
    store: Store, watch: str, earlier: Sequence[EarlierDocument], author: str
) -> list[EarlierDocument]:
    """Puts the earlier documents in force again, under their own authors' names.

    Returns the documents that it brought back.

    A judgment on several watches does not come back if someone has withdrawn it from another watch in the meantime.
    """
    rows, restored = get(store, JUDGMENT_LOG, [document.number for document in earlier]), []
    for document in earlier:
        row, data = rows.get(document.number), b""
        if row and row.judgment:
            later = store.find(JUDGMENT_LOG, OneOf("judgment", [row.judgment]), Compare("number", ">", row.number))
            removal = min((other.number for other in later if other.watch == watch), default=0)
            if any(other.number > removal and other.why != _REMOVED and not opened(other).data for other in later):
                continue
        if row and (data := opened(row).data):
            restored.append(document)
        why = f"{author} brought it back with an undo." if data else "Its upload was undone."
        append(
            store,
            [NewEntry(watch, document.name, data, document.judgment)],
            row.author if row and data else author,
            why,
        )
    return restored
