def printable(words: str) -> str:
    """Safe for a terminal: control and formatting codes are spelled out, and line breaks stay."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in words)
