"""Formats links, unlinks and refusals for the terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from concelier_pipeline.cli.render.effects import effect_lines
from concelier_pipeline.cli.render.output import console, say, table, text, text_lines
from concelier_pipeline.model.edited_pair import EditAction
from concelier_pipeline.queries.links.listing import ListedEdit

if TYPE_CHECKING:
    from concelier_pipeline.operations.links.editing import EditOutcome


def _state(edit: ListedEdit) -> str:
    if withdrawal := edit.withdrawal:
        return f"withdrawn by {withdrawal.author} on {withdrawal.at[:10]}: {withdrawal.why}"
    return f"ineffective: {edit.cause}" if edit.cause else edit.state


def edit_line(edit: ListedEdit) -> str:
    state = "" if edit.state == "standing" else f" ({_state(edit)})"
    return f"{edit.in_words}, by {edit.author} on {edit.at[:10]}: {' '.join(edit.why.split())}{state}"


def print_edits(edits: Sequence[ListedEdit], action: EditAction) -> None:
    if not edits:
        say(f"There are no {action}s.")
        return
    listing = table("Record", "Flaw", "Why", "State")
    for edit in edits:
        why = text_lines([edit.why, f"{edit.author}, {edit.at[:10]}"])
        listing.add_row(text(edit.record), text(edit.flaw), why, text(_state(edit)))
    for column in listing.columns[:2]:
        column.no_wrap = True
    console().print(listing)


def change_lines(outcome: "EditOutcome") -> Iterator[str]:
    if outcome.edit.action != "refusal":
        yield from [move.in_words for move in outcome.linksets] or ["No record moves to another linkset."]
        yield from outcome.notices
        yield from effect_lines(outcome.effects)
    if outcome.edit.cause:
        yield f"warning: {outcome.edit.cause}."


def outcome_lines(outcome: "EditOutcome") -> Iterator[str]:
    verbs = ("Withdrawn", "Would withdraw") if outcome.edit.withdrawal else ("Saved", "Would save")
    yield f"{verbs[not outcome.saved]}: {outcome.edit.in_words}."
    yield from change_lines(outcome)
    if not outcome.saved:
        yield f"Nothing was saved. To save exactly this, put --seen {outcome.seen} in place of --dry-run."
