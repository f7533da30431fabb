"""Formats conflicts and decisions for the terminal."""

from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from concelier_pipeline.cli.render.output import BAND_STYLES, table, text, text_lines
from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.model.linkset import Conflict, Consequence, Linkset
from concelier_pipeline.queries.conflict_view import ConflictView
from concelier_pipeline.queries.sides import disputed_pairings, sides_of, span_sides


def conflict_heading(conflict: Conflict, consequence: Consequence) -> Text:
    return text(conflict.reason, "bold yellow") + text(f"  {consequence.in_words}", "dim")


def span_table(linkset: Linkset, view: ConflictView) -> Group:
    """Lists every disputed span of a range conflict, each with its sides and its decision."""
    spans = table("Package", "Versions", "Affected", "Not affected", "Span", "Decision")
    for span in view.spans:
        decision = view.decision_by_span.get(span.id)
        state = text(decision.in_words, "green") if decision else text("open", "yellow")
        state = text("corrected", "green") if span.id in view.corrected_spans else state
        spans.add_row(*map(text, (span.place, span.versions.in_words, *span_sides(span))), text(span.id, "dim"), state)
    return Group(spans, *(text(line, "dim") for line in disputed_pairings(linkset, view.reason)))


def conflict_sides(
    linkset: Linkset, conflict: Conflict, whole: bool = False, spans: Sequence[DisputedSpan] = ()
) -> Table:
    sides = Table.grid(padding=(0, 3))
    sides.add_column(overflow="fold")
    for side in sides_of(linkset, conflict.reason, None if whole else 2, spans):
        values = text_lines(side.values)
        values.stylize(BAND_STYLES.get(side.band or "", ""))
        sides.add_row(values, text(side.who))
    for line in disputed_pairings(linkset, conflict.reason):
        sides.add_row("", text(line, "dim"))
    return sides
