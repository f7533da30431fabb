"""Adds, changes and removes watches. Each call is one transaction, and waits for no run."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.formats.vex import holds_only_vex, read_vex, vex_bytes
from concelier_pipeline.model.errors import TooLargeError, UsageError
from concelier_pipeline.model.files import path_text
from concelier_pipeline.model.ids import checked_slug, is_advisory_id
from concelier_pipeline.model.text import counted, listed, printable, shortened
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.judgment_log import EarlierDocument, VexChanges, log_uploads
from concelier_pipeline.operations.watch_log import (
    SavedWatch,
    documents_in_words,
    entry_after,
    latest_entry,
    save_change,
    save_removal,
    save_row,
)
from concelier_pipeline.queries.watches.components import inventory_row
from concelier_pipeline.queries.watches.judgment_log import documents_in_force, uploaded_documents
from concelier_pipeline.queries.watches.stored import watch_row
from concelier_pipeline.snapshot.readiness import require_restored
from concelier_pipeline.store.packing import compress, expanded
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import INVENTORIES, WATCHES, WatchLogRow, WatchRow

MOST_COMPONENTS = 20_000
_MOST_FILE_NAME, _MOST_NAMED = 255, 5


class Asking(NamedTuple):
    """Says that a person is at hand, and is to be asked before anything of the same name is replaced."""

    # True if the person means to add a product, and so expects the name to be free.
    expects_new: bool
    # The watch's last change at the time when the person agreed. An agreement ends with the next change.
    agreed_at: int | None = None


class UnconfirmedError(UsageError):
    """A change would replace something that its author was not told of. Each argument names one such thing."""


def vex_files(paths: Iterable[Path]) -> VexChanges:
    documents = {}
    for path in paths:
        if (name := path_text(path.name)) in documents:
            raise UsageError(f"two VEX files are named {name}, and one would replace the other. Rename one.")
        documents[name] = vex_bytes(path)
    return documents


def checked_sbom(data: bytes, file: str | None, vex: VexChanges) -> Sbom:
    """Reads the SBOM for a watch, or raises UsageError. `vex` has the VEX documents that are given beside it."""
    sbom = read_sbom(data, file or "the SBOM")
    if len(sbom.components) + len(sbom.by_cpe) > MOST_COMPONENTS:
        raise TooLargeError(f"a watched SBOM may have {MOST_COMPONENTS:,} packages; watch its parts one by one")
    if data not in vex.values() and holds_only_vex(data):
        raise UsageError(
            f"{file or 'the SBOM'}: this is a VEX document, and not an SBOM: it lists only the components that its "
            "statements are about. Give it as VEX. If it is the whole SBOM as well, give it as both."
        )
    return sbom


def put_watch(
    store: Store,
    name: str,
    sbom: bytes | None,
    vex: VexChanges,
    author: str,
    product: str | None = None,
    replace_vex: bool = False,
    file: str | None = None,
    asking: Asking | None = None,
) -> SavedWatch:
    """Adds or changes a watch. What is not given stays as it is: the SBOM, the product, and other VEX documents.

    `replace_vex` withdraws those other documents. Accepted risks and ruled-out flaws stay. `file` is the SBOM's name.
    """
    checked_slug(name, "watch")
    file = printable(file or "")[:_MOST_FILE_NAME]
    inventory = None if sbom is None else inventory_row(name, checked_sbom(sbom, file, vex))
    _check_product_and_vex(product, vex)
    with store.transaction():
        require_restored(store, load_state(store))
        stored = watch_row(store, name) if sbom is None else get_one(store, WATCHES, name)
        old = stored if stored and not stored.removed else None
        last = latest_entry(store, name, old)
        if replace_vex:
            vex = {**dict.fromkeys(uploaded_documents(store, name)), **vex}
        if asking and old and asking.agreed_at != last.number:
            _require_nothing_replaced(store, old, last, vex, asking.expects_new)
        new = old or WatchRow(name, 0, "", "", 0, compress(b""))
        entry, said = entry_after(last, "changed" if old else "added", author), []
        if inventory and sbom and sbom != expanded(new.sbom):
            new = replace(new, sbom=compress(sbom))
            entry = replace(entry, sbom=entry.number, file=file, data=new.sbom)
            store.put(INVENTORIES, [inventory])
            size = counted(inventory.components, "component")
            said.append(
                f"{'Replaced the SBOM' if old else f'Started watching {name}'} with {file or 'an SBOM'} ({size})."
            )
        if product is not None and product != new.product:
            new, entry = replace(new, product=product), replace(entry, product=product)
            said.append(f"Set the product to {product}." if product else "Cleared the product.")
        earlier = log_uploads(store, name, vex, author)
        said += _uploads_in_words(earlier, vex)
        return save_change(store, new, entry, said, earlier) if said else SavedWatch(name, None)


def _check_product_and_vex(product: str | None, vex: VexChanges) -> None:
    if product and not (product.isprintable() and len(product) < 4096):
        raise UsageError("the product must be one line of text")
    for document, data in vex.items():
        if not is_advisory_id(document):
            raise UsageError(f"{shortened(document)!r} cannot be the name of a VEX document")
        if data is not None:
            read_vex(data, document)


def _require_nothing_replaced(store: Store, row: WatchRow, last: WatchLogRow, vex: VexChanges, is_new: bool) -> None:
    replaced = [
        f"The watch already has a VEX file named {name}, which {document.row.author} uploaded on "
        f"{document.row.at[:10]}. Yours would replace it, and all its statements."
        for name, document in uploaded_documents(store, row.name).items()
        if vex.get(name) not in (None, document.data)
    ]
    if is_new:
        name_in_use = (
            f"A product named {row.name} is already watched, with {last.file or 'an SBOM'}. Your SBOM would replace "
            "that one, and the watch's VEX files and judgments would apply to yours."
        )
        replaced.insert(0, name_in_use)
    if replaced:
        raise UnconfirmedError(*replaced)


def _uploads_in_words(earlier: list[EarlierDocument], vex: VexChanges) -> list[str]:
    names: dict[str, list[str]] = {"Added": [], "Replaced": [], "Withdrew": []}
    for document in earlier:
        names["Withdrew" if vex[document.name] is None else "Replaced" if document.number else "Added"].append(
            document.name
        )
    return [
        f"{verb} the VEX file{'s' * (len(files) > 1)} {listed(files, _MOST_NAMED)}."
        for verb, files in names.items()
        if files
    ]


def remove_watch(store: Store, name: str, author: str) -> SavedWatch:
    """Removes a watch. Its history stays, and the next run closes its findings."""
    with store.transaction():
        require_restored(store, load_state(store))
        row = watch_row(store, name)
        return save_removal(store, row, entry_after(latest_entry(store, name, row), "removed", author), [])


def what_a_removal_withdraws(store: Store, name: str) -> str:
    """Returns the numbers of a watch's VEX files and judgments in words, or an empty text if it has none."""
    rows = (document.row for document in documents_in_force(store, watch_row(store, name).name))
    return documents_in_words([EarlierDocument(row.name, row.judgment, row.number) for row in rows])


def mark_changed(store: Store, name: str) -> None:
    """Notes that a watch's judgments have changed, so that the next run updates its findings."""
    save_row(store, watch_row(store, name), now())
