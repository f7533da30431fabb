"""Describes the files that people gave to a watch: who gave each, and when."""

from typing import NamedTuple

from concelier_pipeline.queries.watches.history import WatchChange
from concelier_pipeline.queries.watches.judgment_log import LoggedDocument, uploaded_documents
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.watch_log import entry_numbered, last_entry


class UploadedVex(NamedTuple):
    name: str
    uploaded_by: str
    at: str
    # Says so if an undo or an upgrade, and not the uploader, put the file in force at that time.
    note: str
    # The authors that the document itself names. Nothing proves them.
    claimed_authors: list[str]
    # None if the file is damaged.
    statements: int | None


class UploadedFiles(NamedTuple):
    # The change that brought the SBOM in force.
    sbom: WatchChange | None
    vex: list[UploadedVex]


def uploaded_files(store: Store, name: str, until: str | None = None) -> UploadedFiles:
    """Returns the files that are in force now, or that were at the time `until`."""
    last = last_entry(store, name, until)
    entry = entry_numbered(store, name, last.sbom) if last else None
    documents = uploaded_documents(store, name, until).values()
    return UploadedFiles(WatchChange.of(entry) if entry else None, list(map(_described, documents)))


def _described(document: LoggedDocument) -> UploadedVex:
    row, statements = document.row, None if document.is_damaged else document.statements()
    authors = list(dict.fromkeys(statement.note.author for statement in statements or ()))
    return UploadedVex(row.name, row.author, row.at, row.why, authors, None if statements is None else len(statements))
