"""Recognises and splits JSON Lines."""

import io
from collections.abc import Iterator
from itertools import islice

from concelier_pipeline.formats.files.json_values import INPUT_FAULTS, check_syntax


def is_json_lines(data: bytes) -> bool:
    """Tells whether the data is JSON Lines. It looks at up to five lines, since the first line may be broken."""
    lines = [line.rstrip() for _, line in islice(numbered_lines(data), 5)]
    return len(lines) > 1 and lines[0] not in (b"[", b"{") and any(map(_is_whole_object, lines))


def numbered_lines(data: bytes, first: int = 1) -> Iterator[tuple[int, bytes]]:
    # Files joined with `cat` keep each one's byte-order mark.
    lines = (line.removeprefix(b"\xef\xbb\xbf") for line in io.BytesIO(data))
    return ((number, line) for number, line in enumerate(lines, first) if line.strip())


def _is_whole_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and bool(check_syntax(line))
    except INPUT_FAULTS:
        return False
