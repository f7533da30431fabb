"""Writes text, JSON and CSV to the terminal.

Upstream text is untrusted, so it is never interpreted as Rich markup, and its control codes are escaped.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

# One JSON document, either as one byte string or as a stream of chunks.
JsonText = bytes | Iterator[bytes]

# JSON encoding already escapes the first 32 control codes. This pattern matches the UTF-8 of the other control codes,
# of Unicode's line and paragraph separators, and of the bidirectional marks that reorder a line.
_RAW_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
# For CSV, this pattern matches the characters of `_RAW_IN_JSON` and the first 32 control codes. Tabs and line breaks
# (LF or CRLF) are not matched: in a CSV cell they are data, and they do a terminal no harm. A lone carriage return is
# matched, because it lets later text overwrite the line.
_RAW_IN_CSV = re.compile(r"\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
BAND_STYLES = {"critical": "bold red", "high": "red", "medium": "yellow", "low": "green"}


def text(words: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(str(words)), style)


def text_lines(lines: Iterable[object]) -> "Text":
    from rich.text import Text

    return Text("\n").join(map(text, lines))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width. It gets a wide fixed one, because wrapped lines would be hard to search with `grep`.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 160)


def table(*headings: str) -> "Table":
    """Returns an empty table with these headings. A column whose heading ends in `>` is aligned right."""
    from rich import box
    from rich.table import Table

    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        rich_table.add_column(
            heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold"
        )
    return rich_table


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def warn(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _pieces(document: JsonText) -> Iterable[bytes]:
    return (document,) if isinstance(document, bytes) else document


def json_array(documents: Iterable[JsonText]) -> Iterator[bytes]:
    yield b"["
    for count, document in enumerate(documents):
        yield b",\n" if count else b""
        yield from _pieces(document)
    yield b"]\n"


def json_lines(documents: Iterable[JsonText]) -> Iterator[bytes]:
    for document in documents:
        yield from _pieces(document)
        yield b"\n"


def _escaped_json(chunk: bytes) -> bytes:
    if chunk.isascii() and b"\x7f" not in chunk:
        return chunk
    return _RAW_IN_JSON.sub(lambda code: b"\\u%04x" % ord(code[0].decode()), chunk)


def write_json(chunks: Iterable[bytes]) -> None:
    """Prints JSON with its control codes escaped, even to a pipe, since a pipe often ends at a terminal or a log."""
    sys.stdout.buffer.writelines(map(_escaped_json, chunks))
    sys.stdout.buffer.flush()


def write_csv(out: IO[bytes], chunks: Iterable[str]) -> None:
    """Writes CSV. Control codes are escaped on standard output, and written unchanged to a named file."""
    if out is sys.stdout.buffer:
        chunks = (_RAW_IN_CSV.sub(lambda code: printable(code[0]), chunk) for chunk in chunks)
    out.writelines(chunk.encode() for chunk in chunks)


def print_json(value: Any) -> None:
    write_json([canonical_json(value), b"\n"])
