"""Reads the log of judgments on watches.

Every entry is a VEX document: either a file that a person uploaded, or the document that `accept` or `rule-out` wrote.
So one reader and one set of rules apply to both kinds.
"""

from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.text import printable
from concelier_pipeline.model.vex import VexStatement
from concelier_pipeline.store.packing import DamagedError, decompress
from concelier_pipeline.store.protocol import Compare, OneOf, Store, get
from concelier_pipeline.store.tables import JUDGMENT_LOG, JudgmentRow

# Release 0.2 kept a watch's accepted risks in this document, as `not_affected`. A run turns them into judgments.
EARLIER_ACCEPTANCES = "accepted.openvex.json"


class DamagedWatchError(DamagedError):
    """Reports a damaged watch. Only the user can mend it, by giving its files again. The argument says how."""

    @property
    def lines(self) -> list[str]:
        return [printable(self.args[0])]


class LoggedDocument(NamedTuple):
    """Holds an entry of the log, and its document. The document is empty if the entry withdraws one, or is damaged."""

    row: JudgmentRow
    data: bytes
    is_damaged: bool = False

    def statements(self) -> list[VexStatement]:
        row = self.row
        if self.is_damaged:
            raise DamagedWatchError(_advice_on_damage(row))
        logged = {"judgment": row.judgment} if row.judgment else {"uploaded_by": row.author}
        return [
            statement._replace(note=replace(statement.note, **logged))
            for statement in read_vex(self.data, row.name, is_stored=True)
        ]


def _advice_on_damage(row: JudgmentRow) -> str:
    if row.judgment:
        return (
            f"judgment {row.judgment} of the watch {row.watch} is damaged. "
            f"`concelier judgments withdraw {row.judgment} --why TEXT` withdraws it, so that you can make it again."
        )
    return (
        f"the VEX document {row.name} of the watch {row.watch} is damaged. "
        f"`concelier watch vex {row.watch} {row.name}` replaces it, or withdraws it with --remove."
    )


def opened(row: JudgmentRow) -> LoggedDocument:
    try:
        return LoggedDocument(row, decompress(row.data))
    except DamagedError:
        return LoggedDocument(row, b"", is_damaged=True)


def documents_in_force(store: Store, watch: str, until: str | None = None) -> list[LoggedDocument]:
    """Returns the documents that apply to a watch now, or that applied at the time `until`. The oldest is first."""
    by_then = [Compare("at", "<=", until)] if until else []
    entries = sorted(store.select(JUDGMENT_LOG, ("number", "name", "judgment"), OneOf("watch", [watch]), *by_then))
    latest = {(name, judgment): number for number, name, judgment in entries}
    documents = (opened(row) for _, row in sorted(get(store, JUDGMENT_LOG, list(latest.values())).items()))
    return [document for document in documents if document.data or document.is_damaged]


def uploaded_documents(store: Store, watch: str, until: str | None = None) -> dict[str, LoggedDocument]:
    """Returns the VEX files that people uploaded to a watch, by name."""
    documents = documents_in_force(store, watch, until)
    return {document.row.name: document for document in documents if not document.row.judgment}


def statements_in_force(store: Store, watch: str, until: str | None = None) -> list[VexStatement]:
    """Returns all statements that apply to a watch. Raises DamagedWatchError if a document is damaged."""
    return [statement for document in documents_in_force(store, watch, until) for statement in document.statements()]


def require_undamaged(store: Store, watch: str) -> None:
    for document in documents_in_force(store, watch):
        if document.is_damaged:
            raise DamagedWatchError(_advice_on_damage(document.row))
