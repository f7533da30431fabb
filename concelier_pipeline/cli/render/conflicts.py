"""Formats conflicts and decisions for the terminal."""

from rich.table import Table
from rich.text import Text

from concelier_pipeline.cli.render.output import text, text_lines
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.linkset import Conflict, Consequence, Linkset
from concelier_pipeline.queries.sides import disputed_pairings, sides_of

BAND_STYLES = {"critical": "bold red", "high": "red", "medium": "yellow", "low": "green"}


def conflict_heading(conflict: Conflict, consequence: Consequence) -> Text:
    return text(conflict.reason, "bold yellow") + text(f"  {consequence.in_words}", "dim")


def conflict_sides(linkset: Linkset, conflict: Conflict, whole: bool = False) -> Table:
    sides = Table.grid(padding=(0, 3))
    sides.add_column(overflow="fold")
    for side in sides_of(linkset, conflict.reason, None if whole else 2):
        values = text_lines(side.values)
        values.stylize(BAND_STYLES.get(side.band or "", ""))
        sides.add_row(values, text(side.who))
    for line in disputed_pairings(linkset, conflict.reason):
        sides.add_row("", text(line, "dim"))
    return sides


def decision_line(decision: Decision) -> str:
    state = "" if decision.state == "standing" else f" ({decision.state})"
    until = f" until {decision.expires_at[:10]}" if decision.expires_at else ""
    author_and_date = f"{decision.author} on {decision.at[:10]}"
    return (
        f"{decision.reason}: {decision.in_words}{until}{state}, by {author_and_date}: {' '.join(decision.why.split())}"
    )
