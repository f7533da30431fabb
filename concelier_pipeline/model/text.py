"""Formats text, lists and percentages for people to read."""

from collections.abc import Iterable


def printable(words: str) -> str:
    """Returns the text as one line that is safe for a terminal, with line breaks and other control codes escaped."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in words)


def shortened(text: str, most: int = 100) -> str:
    """Returns the text, or its first `most` characters followed by a mark that says that the rest was cut off."""
    return text if len(text) <= most else f"{text[:most]}…"


def first_few(items: Iterable[str], most: int | None) -> list[str]:
    """Returns the first `most` distinct items, followed by "and N more" if any are left out. None means no limit."""
    distinct = list(dict.fromkeys(items))
    shown = distinct[:most]
    return shown + [f"and {len(distinct) - len(shown):,} more"] * (len(shown) < len(distinct))


def listed(items: Iterable[str], most: int | None, separator: str = ", ") -> str:
    return separator.join(first_few(items, most))


def counted(count: int, noun: str, plural: str = "") -> str:
    """Returns a number with its noun: "1 flaw", or "1,200 flaws". Give `plural` if it is not the noun and an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Formats a share as a percentage with three significant digits, since most EPSS scores are well below 1%."""
    return f"{100 * share:.3g}%"
