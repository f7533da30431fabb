"""Flips bits in a tenant's stored values, behind the product's back."""

import sqlite3
from contextlib import closing
from typing import NamedTuple


class Cell(NamedTuple):
    table: str
    place: object
    column: str
    value: object


def flipped(value, chance):
    """Flips one bit. Text stays ASCII."""
    if isinstance(value, int | float):
        return type(value)(int(value) ^ (1 << chance.randrange(6)))
    data = bytearray(value.encode() if isinstance(value, str) else value)
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(7 if isinstance(value, str) else 8)
    return data.decode() if isinstance(value, str) else bytes(data)


def in_the_file(pipeline, statement, *parameters):
    path = pipeline.settings.home / "tenants" / f"{pipeline.tenant}.sqlite"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement, parameters).fetchall()


def cells(pipeline, table):
    """Lists the values of a table of the embedded store. Row numbers are SQLite's own, and are left out."""
    columns = in_the_file(pipeline, "SELECT name FROM pragma_table_info(?) WHERE NOT (pk AND type = 'INTEGER')", table)
    return [
        Cell(table, place, column, value)
        for (column,) in columns
        for place, value in in_the_file(pipeline, f'SELECT rowid, "{column}" FROM {table}')
        if value not in (None, "", b"")
    ]


def overwrite(pipeline, cell, value):
    in_the_file(pipeline, f'UPDATE {cell.table} SET "{cell.column}" = ? WHERE rowid = ?', value, cell.place)


def damage(pipeline, table, column, chance):
    """Flips one bit in this column of the table's first row, on either store."""
    with pipeline.store() as store:
        if pipeline.settings.store_url:
            rows = store._database[table.name]
            document = rows.find_one({"tenantId": pipeline.tenant})
            rows.update_one({"_id": document["_id"]}, {"$set": {column: _flipped_late(document[column], chance)}})
            return
    stored_as = "packed" if column in table.packed else column
    cell = next(cell for cell in cells(pipeline, table.name) if cell.column == stored_as)
    overwrite(pipeline, cell, _flipped_late(cell.value, chance))


def _flipped_late(value, chance):
    """Some bits of a compressed value make no difference, but each of its last four bytes does."""
    return value[:-4] + flipped(value[-4:], chance)
