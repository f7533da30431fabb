"""Markdown for the UI. Upstream text goes through `literal`, and so can become no link, image or markup."""

from collections.abc import Iterable, Sequence

import dagster as dg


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
