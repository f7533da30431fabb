"""Undoes changes to a watch."""

import msgspec
from msgspec.structs import replace

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.model.errors import OutdatedError, UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.operations.judgment_log import EarlierDocument, restore_documents
from concelier_pipeline.operations.watch_log import (
    SavedWatch,
    documents_in_words,
    entry_after,
    save_change,
    save_removal,
)
from concelier_pipeline.queries.watches.components import inventory_row
from concelier_pipeline.queries.watches.history import undoable_entry
from concelier_pipeline.queries.watches.judgment_log import documents_in_force
from concelier_pipeline.queries.watches.stored import logged_sbom, watch_row
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.store.packing import compress, expanded
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import INVENTORIES, WATCHES, WatchRow
from concelier_pipeline.store.watch_log import entry_numbered, log_entries


def undo_change(store: Store, name: str, author: str, number: int | None = None) -> SavedWatch:
    """Reverts a watch's latest change that is not yet undone. It appends to the logs, and deletes nothing from them.

    With `number`, it refuses to revert any other change, so that a request that is sent twice undoes only once.
    """
    checked_slug(name, "watch")
    with store.transaction():
        require_restored(store, load_state(store))
        entries = log_entries(store, name)
        if not entries:
            watch_row(store, name)
        undone = undoable_entry(entries)
        if number is not None and (not undone or undone.number != number):
            raise OutdatedError(f"change {number} is not the latest change of {name} that can be undone")
        if not undone or not (before := entry_numbered(store, name, undone.number - 1)):
            raise UsageError(f"{name} has no change to undo; `concelier watch remove {name}` stops watching it")
        entry = replace(entry_after(entries[0], "undone", author), undoes=undone.number)
        said = [f"Undid change {undone.number}."]
        if not before.sbom:
            # An undo cannot be undone, so what people have added since would be lost for good.
            if judged := [document for document in documents_in_force(store, name) if document.row.judgment]:
                raise UsageError(
                    f"undoing change {undone.number} would stop watching {name}, and withdraw for good the judgments "
                    f"made on it since ({len(judged):,}). Withdraw them first, or remove the watch: that can be undone."
                )
            return save_removal(store, watch_row(store, name), entry, said)
        sbom, row = logged_sbom(store, name, before.sbom), get_one(store, WATCHES, name)
        if not row or expanded(row.sbom) != sbom:
            store.put(INVENTORIES, [inventory_row(name, read_sbom(sbom, f"the earlier SBOM of {name}"))])
            said.append(f"The watch has {before.file or f'the SBOM of change {before.sbom}'} again.")
        if before.product and before.product != entries[0].product:
            said.append(f"The product is {before.product} again.")
        elif before.product != entries[0].product:
            said.append("Cleared the product.")
        earlier = msgspec.json.decode(undone.documents, type=list[EarlierDocument])
        restored = restore_documents(store, name, earlier, author)
        said += _restoration_in_words(earlier, restored)
        entry = replace(entry, sbom=before.sbom, file=before.file, product=before.product)
        return save_change(store, WatchRow(name, 0, "", before.product, 0, compress(sbom)), entry, said, [])


def _restoration_in_words(earlier: list[EarlierDocument], restored: list[EarlierDocument]) -> list[str]:
    added = [document for document in earlier if not document.number]
    gone = [document for document in earlier if document.number and document not in restored]
    sentences = (
        ("Brought back {}.", restored),
        ("Withdrew {}.", added),
        ("Left out {}, which had since been withdrawn from another watch or lost.", gone),
    )
    return [sentence.format(documents_in_words(documents)) for sentence, documents in sentences if documents]
