"""Writes tidy tables as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.queries.tables.columns import Line

# Matches the places where a spreadsheet may see a formula begin. A spreadsheet that is set to split at semicolons, as
# in much of Europe, also begins a cell after each semicolon and each line break, whatever the quotes.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=[\t\r\n])""")


def _cell(value: object) -> object:
    if isinstance(value, tuple | list | dict):
        value = canonical_json(value).decode()
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) and _FORMULA.search(value) else value


def csv_chunks(columns: Iterable[str], lines: Iterable[Line]) -> Iterator[str]:
    for batch in batched(chain([tuple(columns)], lines), 1000):
        chunk = io.StringIO()
        csv.writer(chunk).writerows(map(_cell, line) for line in batch)
        yield chunk.getvalue()
