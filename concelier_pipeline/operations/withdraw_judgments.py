"""Withdraws judgments from the watches' log, either on request or because a later judgment replaces them."""

from collections.abc import Sequence

from concelier_pipeline.formats.vex.writing import document_bytes, openvex_document, rewritten
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.vex import VexStatement
from concelier_pipeline.operations.judgments import checked_why_and_author
from concelier_pipeline.operations.watch import mark_changed
from concelier_pipeline.queries.judgments.choice import PlacedFinding
from concelier_pipeline.queries.judgments.reach import narrowed
from concelier_pipeline.queries.watches.judgment_log import documents_in_force
from concelier_pipeline.store.judgment_log import append, judgment_entry
from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import JUDGMENT_LOG


class WithdrawnJudgment(WritesEveryKey, frozen=True):
    id: int
    watches: list[str]


def withdraw_judgment(
    store: Store, judgment: int, why: str, author: str, watch: str | None = None
) -> WithdrawnJudgment:
    """Withdraws a judgment from one watch, or else from all that it covers."""
    why, author = checked_why_and_author(why, author)
    with store.transaction():
        # The id 0 marks uploaded files, and no store holds a number of 64 bits.
        logged = store.select(JUDGMENT_LOG, ["watch"], OneOf("judgment", [judgment])) if 0 < judgment < 1 << 62 else []
        names = [
            name
            for name in sorted({name for (name,) in logged if watch in (None, name)})
            if any(document.row.judgment == judgment for document in documents_in_force(store, name))
        ]
        if not names:
            place = f" in {shortened(watch)}" if watch else ""
            raise NotFoundError(
                f"there is no judgment {judgment} to withdraw{place}; `concelier judgments list` lists them"
            )
        append(store, [judgment_entry(name, judgment, b"") for name in names], author, why)
        for name in names:
            mark_changed(store, name)
    return WithdrawnJudgment(judgment, names)


def replace_earlier_judgments(
    store: Store, watch: str, judgment: int, findings: Sequence[PlacedFinding], author: str
) -> None:
    """Takes the findings of a new judgment out of the watch's earlier judgments.

    The later statement would count in any case. But if it were withdrawn, an earlier "not affected" that its author had
    corrected would apply again.
    """
    entries = []
    for document in documents_in_force(store, watch):
        if document.row.judgment in (0, judgment):
            continue
        before = document.statements()
        after = [rest for statement in before if (rest := _without(statement, findings)).targets]
        if after != before:
            note, statements = before[0].note, [written for rest in after for written in rewritten(rest)]
            rest_of_it = openvex_document(statements, note.author, note.at or "")
            entries.append(judgment_entry(watch, document.row.judgment, document_bytes(rest_of_it) if after else b""))
    append(store, entries, author, f"Judgment {judgment} replaced it.")


def _without(statement: VexStatement, findings: Sequence[PlacedFinding]) -> VexStatement:
    flaws = set(map(fold, statement.flaws))
    judged = [
        placed
        for placed in findings
        if flaws & {fold(placed.finding.advisory_id), *(fold(claim.advisory_id) for claim in placed.finding.claims)}
    ]
    return statement._replace(targets=tuple(filter(None, (narrowed(target, judged) for target in statement.targets))))
