"""Builds Markdown for the UI. Upstream text goes through `literal`, so it cannot become a link, image or markup."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import dagster as dg

# The UI hides Markdown that has this many characters or more behind a link.
HIDDEN_FROM = 1000


def literal(text: str) -> str:
    """Returns the text as a code span. Escaping would not do, because Markdown turns even plain URLs into links."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    # A backtick would end the span and a pipe would end the table cell, so both are replaced with look-alikes.
    safe = printable.replace("`", "'").replace("|", "\N{BROKEN BAR}").strip()
    return f"`{safe}`" if safe else ""


def signed(change: int) -> str:
    return f"{change:+,}" if change else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> dg.MarkdownMetadataValue:
    """Returns a Markdown table, or "None" if there are no rows. A column whose heading ends in `>` is aligned right."""
    lines = [[heading.rstrip(">") for heading in headings], ["--:" if h.endswith(">") else ":--" for h in headings]]
    lines += [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines) if lines[2:] else "None")


def bullets(name: str, items: Sequence[str]) -> dict[str, dg.MarkdownMetadataValue]:
    """Returns the metadata entries for a bulleted list.

    The entry `name` holds as many items as the UI shows without hiding them. Any others go in a second entry.
    """
    lines = [f"- {item}\n" for item in items]
    shown = max(1, sum(length < HIDDEN_FROM for length in accumulate(map(len, lines))))
    parts = {name: "".join(lines[:shown]) or "None", f"{name}, continued": "".join(lines[shown:])}
    return {label: dg.MetadataValue.md(text) for label, text in parts.items() if text}
