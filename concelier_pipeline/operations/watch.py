"""Adds, changes and removes watches. Each call is one transaction, and waits for no run."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.formats.vex import read_vex, vex_bytes
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import TooLargeError, UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.ids import checked_slug, is_advisory_id
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.judgment_log import VexChanges, log_uploads, withdraw_everything
from concelier_pipeline.queries.watches.components import inventory_row
from concelier_pipeline.queries.watches.judgment_log import uploaded_documents
from concelier_pipeline.queries.watches.stored import COUNTER_KEY, WatchCounter, watch_row
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.store.packing import compress, expanded
from concelier_pipeline.store.protocol import OneOf, Store, get_one
from concelier_pipeline.store.state import load_document, load_state
from concelier_pipeline.store.tables import DOCUMENTS, INVENTORIES, WATCHES, DocumentRow, WatchRow

MOST_COMPONENTS = 20_000


def vex_files(paths: Iterable[Path]) -> VexChanges:
    documents = {}
    for path in paths:
        if (name := path_text(path.name)) in documents:
            raise UsageError(f"two VEX files are named {name}, and one would replace the other. Rename one.")
        documents[name] = vex_bytes(path)
    return documents


def put_watch(
    store: Store,
    name: str,
    sbom: bytes | None,
    vex: VexChanges,
    author: str,
    product: str | None = None,
    replace_vex: bool = False,
) -> None:
    """Adds or changes a watch. What is not given stays as it is: the SBOM, the product, and other VEX documents.

    `replace_vex` withdraws those other documents. Accepted risks and ruled-out flaws stay.
    """
    checked_slug(name, "watch")
    inventory = []
    if sbom is not None:
        read = read_sbom(sbom, "the SBOM")
        if len(read.components) + len(read.by_cpe) > MOST_COMPONENTS:
            raise TooLargeError(f"a watched SBOM may have {MOST_COMPONENTS:,} packages; watch its parts one by one")
        inventory = [inventory_row(name, read)]
    if product and not (product.isprintable() and len(product) < 4096):
        raise UsageError("the product must be one line of text")
    for document, data in vex.items():
        if not is_advisory_id(document):
            raise UsageError(f"{shortened(document)!r} cannot be the name of a VEX document")
        if data is not None:
            read_vex(data, document)
    with store.transaction():
        require_restored(store, load_state(store))
        old = watch_row(store, name) if sbom is None else get_one(store, WATCHES, name)
        old = old if old and not old.removed else WatchRow(name, 0, "", "", 0, compress(b""))
        new = replace(old, product=old.product if product is None else product)
        if sbom is not None and sbom != expanded(old.sbom):
            new = replace(new, sbom=compress(sbom))
            store.put(INVENTORIES, inventory)
        if replace_vex:
            vex = {**dict.fromkeys(uploaded_documents(store, name)), **vex}
        if log_uploads(store, name, vex, author) or new != old:
            _save(store, new)


def remove_watch(store: Store, name: str, author: str) -> None:
    """Removes a watch. The next run closes the watch's findings."""
    with store.transaction():
        require_restored(store, load_state(store))
        row = watch_row(store, name)
        withdraw_everything(store, name, author)
        store.delete(INVENTORIES, OneOf("watch", [name]))
        _save(store, replace(row, removed=1, sbom=compress(b"")))


def mark_changed(store: Store, name: str) -> None:
    """Notes that a watch's judgments have changed, so that the next run updates its findings."""
    _save(store, watch_row(store, name))


def _save(store: Store, row: WatchRow) -> None:
    counter = WatchCounter(load_document(store, COUNTER_KEY, WatchCounter).version + 1)
    store.put(DOCUMENTS, [DocumentRow(COUNTER_KEY, canonical_json(counter))])
    store.put(WATCHES, [replace(row, version=counter.version, at=now())])
