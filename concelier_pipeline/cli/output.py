"""Writing to the terminal. Upstream text is untrusted: it is never markup, and its control codes are escaped."""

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

# One document, whole or in pieces.
JsonText = bytes | Iterator[bytes]

# JSON escapes the other control codes by itself.
_RAW_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def text(words: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(str(words)), style)


def text_lines(lines: Iterable[object]) -> "Text":
    from rich.text import Text

    return Text("\n").join(map(text, lines))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width, and lines broken for none would trouble `grep`.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 160)


def table(*headings: str) -> "Table":
    """A heading that ends in `>` is aligned right."""
    from rich import box
    from rich.table import Table

    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        made.add_column(heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold")
    return made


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


def write_json(chunks: Iterable[bytes]) -> None:
    out = sys.stdout.buffer
    if out.isatty():
        chunks = (_RAW_CONTROLS.sub(lambda code: b"\\u00%02x" % code[0][-1], chunk) for chunk in chunks)
    out.writelines(chunks)
    out.flush()


def write_csv(out: IO[bytes], chunks: Iterable[str]) -> None:
    if out.isatty():
        chunks = ("\n".join(map(printable, chunk.split("\r\n"))) for chunk in chunks)
    out.writelines(chunk.encode() for chunk in chunks)


def print_json(value: Any) -> None:
    write_json([canonical_json(value), b"\n"])
