from collections.abc import Iterable


def printable(words: str) -> str:
    """One line that is safe for a terminal: line breaks and other control codes are spelled out."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in words)


def first_few(items: Iterable[str], most: int | None) -> list[str]:
    """Each once, and then how many more there are. With None, all of them."""
    distinct = list(dict.fromkeys(items))
    shown = distinct[:most]
    return shown + [f"and {len(distinct) - len(shown):,} more"] * (len(shown) < len(distinct))


def listed(items: Iterable[str], most: int | None, separator: str = ", ") -> str:
    return separator.join(first_few(items, most))


def percent(share: float) -> str:
    """Most EPSS scores are well below one percent."""
    return f"{100 * share:.3g}%"
