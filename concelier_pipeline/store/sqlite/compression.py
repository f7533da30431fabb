"""Compresses a table's rows one by one, with a Zstandard dictionary that is trained on that table's own rows.

Rows are short and alike, so most of a row's content is in the dictionary. Each frame names the dictionary that it
needs.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import zstandard

from concelier_pipeline.store import packing

DEFINITION = (
    "CREATE TABLE IF NOT EXISTS dictionaries "
    "(id INTEGER PRIMARY KEY, of_table TEXT, rows INTEGER, checksum INTEGER, data BLOB)"
)

_DICTIONARY_BYTES = 64 << 10
_FEWEST_SAMPLES, _MOST_SAMPLES, _SAMPLE_BYTES = 500, 1000, 4096
# Zstandard would take seconds to search for these parameters itself.
# With segments of `k` bytes, the dictionary holds whole rows.
_TRAINING: dict[str, Any] = {"k": 1000, "d": 8, "f": 17, "steps": 1}
# A table's first rows may all be from one source, so a new dictionary is trained each time it grows by this factor.
_GROWTH = 5

Execute = Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]


_FIXED_ID = packing.fixed_dictionary().dict_id()


class Compressor:
    """Compresses and decompresses the rows of one connection.

    A dictionary's id is a hash of its content, so the cached dictionaries stay valid after a rollback.
    """

    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._compressors: dict[int, zstandard.ZstdCompressor] = {}
        self._decompressors: dict[int, zstandard.ZstdDecompressor] = {}

    def compress(self, table: str, values: list[bytes]) -> list[bytes]:
        """Compresses the values. Call it in the transaction that stores them, since it may store a new dictionary."""
        newest = self._execute(
            "SELECT id, rows FROM dictionaries WHERE of_table = ? ORDER BY rows DESC LIMIT 1", [table]
        )
        dictionary_id, trained_at = newest[0] if newest else (_FIXED_ID, 0)
        if len(values) >= _FEWEST_SAMPLES:
            [(rows,)] = self._execute(f"SELECT coalesce(max(rowid), 0) + ? FROM {table}", [len(values)])
            if rows >= _GROWTH * trained_at:
                dictionary_id = self._train(table, rows, values)
        if dictionary_id not in self._compressors:
            try:
                dictionary = self._load(dictionary_id)
            except packing.DamagedError:
                dictionary = packing.fixed_dictionary()
            dictionary.precompute_compress(level=packing.LEVEL)
            self._compressors[dictionary_id] = zstandard.ZstdCompressor(dict_data=dictionary, write_checksum=True)
        return list(map(self._compressors[dictionary_id].compress, values))

    def decompress(self, stored: bytes) -> bytes:
        """Decompresses a frame, with or without its first four bytes. Raises DamagedError if the frame is damaged."""
        try:
            frame = stored if stored.startswith(zstandard.FRAME_HEADER) else zstandard.FRAME_HEADER + stored
            dictionary_id = zstandard.get_frame_parameters(frame).dict_id
        except (zstandard.ZstdError, TypeError, AttributeError):
            raise packing.DamagedError from None
        if dictionary_id not in self._decompressors:
            self._decompressors[dictionary_id] = zstandard.ZstdDecompressor(self._load(dictionary_id))
        return packing.decompress(frame, self._decompressors[dictionary_id])

    def _load(self, dictionary_id: int) -> zstandard.ZstdCompressionDict:
        if dictionary_id == _FIXED_ID:
            return packing.fixed_dictionary()
        found = self._execute("SELECT checksum, data FROM dictionaries WHERE id = ?", [dictionary_id])
        # One wrong byte here would be a wrong byte in thousands of rows.
        if not found or type(found[0][1]) is not bytes or zlib.crc32(found[0][1]) != found[0][0]:
            raise packing.DamagedError("a compression dictionary")
        return zstandard.ZstdCompressionDict(found[0][1])

    def _train(self, table: str, rows: int, values: list[bytes]) -> int:
        samples = [value[:_SAMPLE_BYTES] for value in values[:: 1 + (len(values) - 1) // _MOST_SAMPLES]]
        dictionary = zstandard.train_dictionary(_DICTIONARY_BYTES, [*samples], **_TRAINING)
        data = dictionary.as_bytes()
        row = [dictionary.dict_id(), table, rows, zlib.crc32(data), data]
        self._execute("INSERT OR REPLACE INTO dictionaries VALUES (?, ?, ?, ?, ?)", row)
        return dictionary.dict_id()
