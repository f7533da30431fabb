"""Goes through a table, and tells which columns of each row are damaged."""

from collections.abc import Iterator
from typing import Any

from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.text import shortened
from concelier_pipeline.store.checksums import check_by_hash
from concelier_pipeline.store.packing import DamagedError, decompress
from concelier_pipeline.store.protocol import Inspected, Store, Table


def inspected_pages(store: Store, table: Table[Any]) -> Iterator[list[Inspected]]:
    """Yields the table's rows in pages, each row with the names of its damaged columns.

    On top of the store's own checks, it unpacks each compressed value, and tests each old row against its hash.
    """
    done = 0
    for page in store.inspect(table):
        yield [found._replace(damaged=found.damaged.union(_damaged_values(table, found))) for found in page]
        done += len(page)
        report_progress(f"Checking {table.name}", done)


def _damaged_values(table: Table[Any], found: Inspected) -> Iterator[str]:
    for column in table.compressed:
        try:
            decompress(getattr(found.row, column))
        except DamagedError:
            yield column
    if not found.has_checksum:
        try:
            check_by_hash(table, found.row)
        except DamagedError:
            yield "body"


def name_of(table: Table[Any], found: Inspected) -> str:
    """Names a row for a person: by its table and key, and by the record or the watch that it is about."""
    key = str(getattr(found.row, table.key))[:200].replace("\t", " ")
    about = [shortened(str(getattr(found.row, column, ""))) for column in ("watch", "name", "advisory_id", "linkset")]
    others = [name for name in dict.fromkeys(about) if name not in key]
    return f"{table.name} {key}" + f" ({', '.join(others)})" * bool(others)
