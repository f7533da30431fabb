"""Rows as SQLite holds them. A table's `packed` columns are null, and their values are in one compressed column.

A row that an earlier release wrote has its values in the columns themselves, and stays so until it is written again.
"""

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, get_origin, get_type_hints

import msgspec
from msgspec.structs import astuple

from concelier_pipeline.store.packing import DAMAGE, expanded, pack
from concelier_pipeline.store.protocol import Row, Table
from concelier_pipeline.store.sqlite.compression import Compressor, damaged_file
from concelier_pipeline.store.sqlite.sql import PACKED, as_json

Values = tuple[Any, ...]

_decode_tags = msgspec.json.Decoder(tuple[str, ...]).decode


class Stored(NamedTuple):
    columns: tuple[str, ...]
    rows: list[Values]


def packed_rows(table: Table[Row], rows: Sequence[Row], compressor: Compressor) -> Stored:
    plain = tuple(column for column in table.columns if column not in table.packed)
    plain_values, packed_values = attrgetter(*plain), attrgetter(*table.packed)
    frames = compressor.compress(table.name, [pack(packed_values(row)) for row in rows])
    return Stored((*plain, PACKED), [(*plain_values(row), frame) for row, frame in zip(rows, frames, strict=True)])


def plain_rows(table: Table[Row], rows: Sequence[Row]) -> Stored:
    values = list(map(astuple, rows))
    return Stored(table.columns, [(*row[:-1], as_json(row[-1])) for row in values] if table.is_tagged else values)


def unpacked(table: Table[Any], columns: tuple[str, ...], found: list[Values], compressor: Compressor) -> list[Values]:
    """`found` has these columns, and then the packed one."""
    decode, empty, in_order = _unpacking(table, columns)
    rows = []
    for row in found:
        if row[-1] is None:
            rows.append(tuple(_plain_value(table, column, row[at]) for at, column in enumerate(columns)))
            continue
        try:
            values = decode(compressor.decompress(row[-1]))
        except DAMAGE:
            if not table.checked:
                raise damaged_file(f"a row of {table.name}") from None
            values = empty
        rows.append(in_order(row + values))
    return rows


def _plain_value(table: Table[Any], column: str, value: Any) -> Any:
    if column == "tags":
        return _decode_tags(value)
    # Store format 4 compressed events and cache entries in their own columns.
    return expanded(value) if column in table.packed and isinstance(value, bytes) else value


class _Unpacking(NamedTuple):
    decode: Callable[[bytes], Values]
    empty: Values
    # Picks the wanted columns out of a stored row followed by its packed values.
    in_order: Callable[[Values], Values]


@cache
def _unpacking(table: Table[Any], columns: tuple[str, ...]) -> _Unpacking:
    hints = get_type_hints(table.row)
    # Values that nobody asked for stay encoded.
    types = tuple(hints[column] if column in columns else msgspec.Raw for column in table.packed)
    # A row of an earlier release lacks the values that have been added at the end since.
    defaults = [table.defaults.get(column) for column in table.packed]
    shape = msgspec.defstruct(
        "Packed", list(zip(table.packed, types, defaults, strict=True)), array_like=True, gc=False
    )
    decode = msgspec.msgpack.Decoder(shape).decode
    first_packed = len(columns) + 1
    places = [
        first_packed + table.packed.index(column) if column in table.packed else place
        for place, column in enumerate(columns)
    ]
    return _Unpacking(
        lambda packed: astuple(decode(packed)),
        tuple(
            table.defaults[column] if column in table.defaults else (get_origin(hints[column]) or hints[column])()
            for column in table.packed
        ),
        itemgetter(*places) if len(places) > 1 else lambda row: (row[places[0]],),
    )
