def printable(words: str) -> str:
    """One line that is safe for a terminal: line breaks and other control codes are spelled out."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in words)
