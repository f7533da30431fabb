"""Compresses a table's rows one by one, with a Zstandard dictionary that is trained on that table's own rows.

Rows are short and alike, so most of what one holds is in the dictionary. Each frame names the dictionary that it needs.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import zstandard

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.store import packing

DEFINITION = (
    "CREATE TABLE IF NOT EXISTS dictionaries "
    "(id INTEGER PRIMARY KEY, of_table TEXT, rows INTEGER, checksum INTEGER, data BLOB)"
)

_DICTIONARY_BYTES = 64 << 10
_FEWEST_SAMPLES, _MOST_SAMPLES, _SAMPLE_BYTES = 500, 1000, 4096
# Left to search for these, Zstandard takes seconds. With pieces of `k` bytes, the dictionary holds whole rows.
_TRAINING: dict[str, Any] = {"k": 1000, "d": 8, "f": 17, "steps": 1}
# A table's first rows may all be from one source, so it is trained again whenever it has grown so many times.
_GROWTH = 5

Execute = Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]


def damaged_file(part: str) -> StoreError:
    return StoreError(
        f"the tenant's file is damaged ({part}). Move it aside, then restore a dump or read the sources again."
    )


class Compressor:
    """For one connection. A dictionary's id is a hash of it, so what is kept here stays true after a rollback."""

    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._compressing = {packing.DICTIONARY_ID: packing.compress}
        self._decompressing = {packing.DICTIONARY_ID: packing.decompress}

    def compress(self, table: str, values: list[bytes]) -> list[bytes]:
        """Inside the transaction that stores them, which may also store a new dictionary."""
        newest = self._execute(
            "SELECT id, rows FROM dictionaries WHERE of_table = ? ORDER BY rows DESC LIMIT 1", [table]
        )
        dictionary_id, trained_at = newest[0] if newest else (packing.DICTIONARY_ID, 0)
        if len(values) >= _FEWEST_SAMPLES:
            [(rows,)] = self._execute(f"SELECT coalesce(max(rowid), 0) + ? FROM {table}", [len(values)])
            if rows >= _GROWTH * trained_at:
                dictionary_id = self._train(table, rows, values)
        if dictionary_id not in self._compressing:
            dictionary = self._load(dictionary_id)
            dictionary.precompute_compress(level=packing.LEVEL)
            self._compressing[dictionary_id] = zstandard.ZstdCompressor(dict_data=dictionary).compress
        return list(map(self._compressing[dictionary_id], values))

    def decompress(self, frame: bytes) -> bytes:
        """Raises DamagedError for a damaged frame."""
        try:
            dictionary_id = zstandard.get_frame_parameters(frame).dict_id
            if dictionary_id not in self._decompressing:
                self._decompressing[dictionary_id] = zstandard.ZstdDecompressor(self._load(dictionary_id)).decompress
            return self._decompressing[dictionary_id](frame)
        except zstandard.ZstdError:
            raise packing.DamagedError from None

    def _load(self, dictionary_id: int) -> zstandard.ZstdCompressionDict:
        found = self._execute("SELECT checksum, data FROM dictionaries WHERE id = ?", [dictionary_id])
        # One wrong byte here would be a wrong byte in thousands of rows.
        if not found or zlib.crc32(found[0][1]) != found[0][0]:
            raise damaged_file("a compression dictionary")
        return zstandard.ZstdCompressionDict(found[0][1])

    def _train(self, table: str, rows: int, values: list[bytes]) -> int:
        samples = [value[:_SAMPLE_BYTES] for value in values[:: 1 + (len(values) - 1) // _MOST_SAMPLES]]
        dictionary = zstandard.train_dictionary(_DICTIONARY_BYTES, [*samples], **_TRAINING)
        data = dictionary.as_bytes()
        row = [dictionary.dict_id(), table, rows, zlib.crc32(data), data]
        self._execute("INSERT OR IGNORE INTO dictionaries VALUES (?, ?, ?, ?, ?)", row)
        return dictionary.dict_id()
