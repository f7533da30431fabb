"""Computes a row's checksum. It covers only the uncompressed columns, since each compressed value has its own."""

import zlib
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import repeat
from operator import attrgetter, eq, sub
from typing import Any, get_args, get_type_hints

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import Event, has_its_own_id
from concelier_pipeline.model.text import shortened
from concelier_pipeline.store.packing import DamagedError, decompress, lacks_checksum, pack
from concelier_pipeline.store.protocol import Table
from concelier_pipeline.store.tables import LinksetRow

CHECKSUM = "checksum"
# A signed number takes four bytes in either database.
_OFFSET = 1 << 31


def _checksum(values: Sequence[Any]) -> int:
    return zlib.crc32(pack(values)) - _OFFSET


class RowChecksum:
    """Computes and checks the checksum over some of a table's columns."""

    def __init__(self, table: Table[Any], columns: Iterable[str]) -> None:
        self._table, self.columns = table, tuple(columns)
        self._values = attrgetter(*self.columns)
        hints = get_type_hints(table.row)
        kinds = ((get_args(hints[column]) or [hints[column]])[0] for column in self.columns)
        self._converted = [(place, kind) for place, kind in enumerate(kinds) if kind in (int, float, bytes)]
        # Look-ups and pages read only these columns, mostly from an index. `size` is only used to size batches.
        self._of_lookups = {table.key, "size", *(column for index in table.indexes for column in index)}

    def applies_to(self, columns: Iterable[str]) -> bool:
        """Tells whether a query for these columns must check each row."""
        return any(column in self.columns and column not in self._of_lookups for column in columns)

    def of(self, row: Any) -> int:
        values = list(self._values(row))
        # The database gives back 1 for True, and 7.0 for 7.
        for place, kind in self._converted:
            if type(value := values[place]) is not kind and value is not None:
                values[place] = kind(value)
        return _checksum(values)

    def all_match(self, values: Iterable[Sequence[Any]], stored: Iterable[object]) -> bool:
        """Tests many rows at once, which is quicker. If it fails, `holds` tells whether any row is really damaged."""
        return all(map(eq, map(sub, map(zlib.crc32, map(pack, values)), repeat(_OFFSET)), stored))

    def holds(self, values: Sequence[Any], stored: object) -> bool:
        """Tells whether the stored checksum matches these values.

        A row of an earlier release has no checksum, and passes. If a row was stored before a column was added, its
        checksum does not cover that column.
        """
        if stored is None or _checksum(values) == stored:
            return True
        count, defaults = len(values), self._table.defaults
        while self.columns[count - 1] in defaults and values[count - 1] == defaults[self.columns[count - 1]]:
            count -= 1
            if _checksum(values[:count]) == stored:
                return True
        return False


@cache
def row_checksum(table: Table[Any], packs: bool) -> RowChecksum | None:
    """Returns the table's checksum, or None if only the key is left to cover.

    `packs` tells whether the store compresses the columns in `table.packed`.
    """
    left_out = {"tags", *table.compressed, *(table.packed if packs else ())}
    columns = [column for column in table.columns if column not in left_out]
    return RowChecksum(table, columns) if len(columns) > 1 else None


def damaged_row(table: Table[Any], key: object = None) -> DamagedError:
    return DamagedError(
        f"a row of {table.name}" if key is None else f"the row {shortened(repr(key), 200)} of {table.name}"
    )


def check_by_hash(table: Table[Any], row: object) -> None:
    """Checks a row of an earlier release, which has no checksum, against the hash of its content if it has one."""
    if isinstance(row, Event) and not has_its_own_id(row):
        raise damaged_row(table, row.cursor)
    if isinstance(row, LinksetRow) and lacks_checksum(row.body) and not is_intact(row):
        raise damaged_row(table, row.key)


def is_intact(row: LinksetRow) -> bool:
    return intact_body(row) is not None


def intact_body(row: LinksetRow) -> bytes | None:
    """Returns the linkset's decompressed body, or None if that does not have the row's content hash."""
    try:
        body = decompress(row.body)
    except DamagedError:
        return None
    return body if sha256_hex(body) == row.content_hash else None
