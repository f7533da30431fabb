"""Converts rows to and from the form in which SQLite holds them.

A table's `packed` columns are null, and their values are in one compressed column. A row of store format 1 has its
values in the columns themselves, and stays so until it is written again.
"""

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, get_type_hints

import msgspec
from msgspec.structs import astuple

from concelier_pipeline.store.checksums import CHECKSUM, damaged_row, row_checksum
from concelier_pipeline.store.packing import DAMAGE, DamagedError, pack
from concelier_pipeline.store.protocol import Row, Table
from concelier_pipeline.store.sqlite.compression import Compressor
from concelier_pipeline.store.sqlite.sql import PACKED, as_json

Values = tuple[Any, ...]

_decode_tags = msgspec.json.Decoder(tuple[str, ...]).decode


class Stored(NamedTuple):
    columns: tuple[str, ...]
    rows: list[Values]


def packed_rows(table: Table[Row], rows: Sequence[Row], compressor: Compressor) -> Stored:
    """Compresses each row's packed columns. A frame's four fixed first bytes are dropped, to pay for its checksum."""
    plain = tuple(column for column in table.columns if column not in table.packed)
    plain_values, packed_values = attrgetter(*plain), attrgetter(*table.packed)
    frames = compressor.compress(table.name, [pack(packed_values(row)) for row in rows])
    values = [(*plain_values(row), frame[4:]) for row, frame in zip(rows, frames, strict=True)]
    return Stored((*plain, PACKED), values)


def plain_rows(table: Table[Row], rows: Sequence[Row]) -> Stored:
    values = list(map(astuple, rows))
    return Stored(table.columns, [(*row[:-1], as_json(row[-1])) for row in values] if table.is_tagged else values)


def with_checksums(table: Table[Row], rows: Sequence[Row], stored: Stored) -> Stored:
    if not (checksum := row_checksum(table, packs=True)):
        return stored
    values = [(*values, checksum.of(row)) for row, values in zip(rows, stored.rows, strict=True)]
    return Stored((*stored.columns, CHECKSUM), values)


class ReadPlan(NamedTuple):
    """Says what to ask SQLite for, and how to check the rows that it gives."""

    # The columns to select, in order: the wanted columns, the other columns that the checksum covers, the checksum,
    # and the packed column.
    stored: tuple[str, ...]
    check: Callable[[list[Values]], None] | None


@cache
def reading(table: Table[Any], columns: tuple[str, ...]) -> ReadPlan:
    packed = () if set(columns).isdisjoint(table.packed) else (PACKED,)
    if not ((checksum := row_checksum(table, packs=True)) and checksum.applies_to(columns)):
        return ReadPlan((*columns, *packed), None)
    stored = (*columns, *(column for column in checksum.columns if column not in columns), CHECKSUM)
    covered, place = itemgetter(*map(stored.index, checksum.columns)), len(stored) - 1

    def check(found: list[Values]) -> None:
        if checksum.all_match(map(covered, found), map(itemgetter(place), found)):
            return
        for row in found:
            if not checksum.holds(covered(row), row[place]):
                raise damaged_row(table, row[stored.index(table.key)])

    return ReadPlan((*stored, *packed), check)


def unpacked(table: Table[Any], columns: tuple[str, ...], found: list[Values], compressor: Compressor) -> list[Values]:
    """Returns the values of `columns` for each row.

    Each row of `found` starts with those columns, and ends with the packed column.
    """
    decode, in_order = _unpacking(table, columns)
    rows = []
    for row in found:
        try:
            if row[-1] is None:
                rows.append(tuple(_plain_value(table, column, row[at]) for at, column in enumerate(columns)))
            else:
                rows.append(in_order(row + decode(compressor.decompress(row[-1]))))
        except DAMAGE:
            raise damaged_row(table, row[columns.index(table.key)] if table.key in columns else None) from None
    return rows


def _plain_value(table: Table[Any], column: str, value: Any) -> Any:
    if value is None and column in table.packed and column not in table.defaults:
        raise DamagedError
    return _decode_tags(value) if column == "tags" else value


class _Unpacking(NamedTuple):
    decode: Callable[[bytes], Values]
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
    places = [
        table.packed.index(column) - len(table.packed) if column in table.packed else place
        for place, column in enumerate(columns)
    ]
    return _Unpacking(
        lambda packed: astuple(decode(packed)),
        itemgetter(*places) if len(places) > 1 else lambda row: (row[places[0]],),
    )
