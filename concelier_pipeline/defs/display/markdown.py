"""Markdown for the UI. Upstream text goes through `literal`, and so can become no link, image or markup."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import dagster as dg

# The UI hides Markdown of this length behind a link.
HIDDEN_FROM = 1000


def literal(text: str) -> str:
    """A code span, since Markdown makes links even of plain addresses."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    # These two would end the span or the table cell, so look-alikes stand in for them.
    safe = printable.replace("`", "'").replace("|", "\N{BROKEN BAR}").strip()
    return f"`{safe}`" if safe else ""


def signed(change: int) -> str:
    return f"{change:+,}" if change else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> dg.MarkdownMetadataValue:
    """A heading that ends in `>` is aligned right."""
    lines = [[heading.rstrip(">") for heading in headings], ["--:" if h.endswith(">") else ":--" for h in headings]]
    lines += [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines) if lines[2:] else "None")


def bullets(name: str, items: Sequence[str]) -> dict[str, dg.MarkdownMetadataValue]:
    """As many as the UI shows at once, and the rest in an entry of their own."""
    lines = [f"- {item}\n" for item in items]
    shown = max(1, sum(length < HIDDEN_FROM for length in accumulate(map(len, lines))))
    parts = {name: "".join(lines[:shown]) or "None", f"{name}, continued": "".join(lines[shown:])}
    return {label: dg.MetadataValue.md(text) for label, text in parts.items() if text}
