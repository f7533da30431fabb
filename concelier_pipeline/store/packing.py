"""Encodes and compresses the large values in rows."""

import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeVar

import msgspec
import zstandard
from msgspec.structs import replace

from concelier_pipeline.model.errors import NotReadyError, StoreError
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.match_index import FlawOutline, MatchIndex, OutlineOnly
from concelier_pipeline.model.observation import Affected, Observation, each_once
from concelier_pipeline.store.dictionary import DICTIONARY
from concelier_pipeline.store.tables import LinksetRow

Value = TypeVar("Value")

LEVEL = 3
_LARGE_ROW, _LARGE_INDEX = 64 << 10, 4 << 10
# A block of four bytes can stand for 128 KiB, and no Zstandard frame compresses better than that.
_HIGHEST_RATIO = 32 << 10
# This replaces a compressed value that was damaged and could not be repaired. Unpacking it still raises DamagedError.
LOST = b""


class DamagedError(StoreError):
    def __init__(self, what: str = "a stored value") -> None:
        super().__init__(what)

    @property
    def lines(self) -> list[str]:
        advice = (
            "On this tenant, `concelier verify` lists all damage, and `concelier replay` mends what can be derived."
        )
        return [f"{super().lines[0]} is damaged. {advice}"]


class EarlierShapeError(NotReadyError):
    def __init__(self) -> None:
        super().__init__(
            "an earlier release built this tenant's data in another shape. "
            "`concelier run` on the tenant builds it again, and loses nothing."
        )


# The errors that unpacking a damaged value can raise.
DAMAGE = (DamagedError, EarlierShapeError, msgspec.DecodeError, UnicodeDecodeError)


def fixed_dictionary() -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(DICTIONARY, zstandard.DICT_TYPE_FULLDICT)


class _Codecs(threading.local):
    """Holds each thread's Zstandard contexts. A context is costly to make, and unsafe to share between threads."""

    def __init__(self) -> None:
        dictionary = fixed_dictionary()
        dictionary.precompute_compress(level=LEVEL)
        # There is only one dictionary, so its id is left out, and the checksum takes that room.
        self.compressor = zstandard.ZstdCompressor(dict_data=dictionary, write_checksum=True, write_dict_id=False)
        # The decompressor also reads values that were compressed without the dictionary, as in store format 1.
        self.decompressor = zstandard.ZstdDecompressor(dictionary)


class _Pooled(NamedTuple):
    """Holds an observation whose flaws share products, with each product stored once.

    For example, a kernel erratum lists the same thousands of products for each CVE.
    """

    without_products: Observation
    products: list[Affected]
    # The positions of each CVE's products in `products`.
    positions: dict[str, msgspec.Raw]


_codecs = _Codecs()
_observations = msgspec.msgpack.Decoder(Observation | _Pooled)
_positions = msgspec.msgpack.Decoder(list[int])
_linkset_rows = msgspec.msgpack.Decoder(LinksetRow)
_match_indexes = msgspec.msgpack.Decoder(MatchIndex)
_outlines = msgspec.msgpack.Decoder(OutlineOnly)
_linksets = msgspec.json.Decoder(Linkset)

pack = msgspec.msgpack.Encoder().encode


def compress(data: bytes) -> bytes:
    # The library's result keeps a buffer as large as the input, and a copy does not.
    return bytes(memoryview(_codecs.compressor.compress(data)))


def decompress(data: bytes, decompressor: zstandard.ZstdDecompressor | None = None) -> bytes:
    """Raises DamagedError if the value does not unpack, or fails its checksum."""
    try:
        size = zstandard.frame_content_size(data)
        # The library trusts the stated size: it would reserve any amount, and for 0 it would read no further.
        if 0 < size <= _HIGHEST_RATIO * len(data) or (size == 0 and _is_empty_frame(data)):
            return (decompressor or _codecs.decompressor).decompress(data)
    except (zstandard.ZstdError, TypeError):
        pass
    raise DamagedError


def _is_empty_frame(data: bytes) -> bool:
    return data[zstandard.frame_header_size(data) :].startswith(b"\x01\x00\x00")


def lacks_checksum(data: bytes) -> bool:
    """Tells whether this is a compressed value without a checksum, as all of store formats 1 to 5 are."""
    return data[:4] == zstandard.FRAME_HEADER and len(data) > 4 and not data[4] & 4


def expanded(value: bytes) -> bytes:
    """Decompresses a value if it is compressed. A damaged value is returned unchanged, for the checks to find."""
    try:
        return decompress(value) if value.startswith(zstandard.FRAME_HEADER) else value
    except DamagedError:
        return value


def pack_observation(observation: Observation) -> bytes:
    flaws = observation.by_cve
    products = each_once(part.affected for part in flaws.values())
    if len(products) == sum(len(part.affected) for part in flaws.values()):
        return compress(pack(observation))
    position = {id(product): number for number, product in enumerate(products)}
    pooled = _Pooled(
        replace(observation, by_cve={cve: replace(part, affected=()) for cve, part in flaws.items()}),
        list(products),
        {cve: msgspec.Raw(pack([position[id(product)] for product in part.affected])) for cve, part in flaws.items()},
    )
    return compress(pack(pooled))


def _with_products(pooled: _Pooled) -> Observation:
    # Most of an erratum's flaws have the very same list.
    @cache
    def products_at(positions: bytes) -> tuple[Affected, ...]:
        return tuple([pooled.products[at] for at in _positions.decode(positions)])

    flaws = {
        cve: replace(part, affected=products_at(bytes(pooled.positions[cve])))
        for cve, part in pooled.without_products.by_cve.items()
    }
    return replace(pooled.without_products, by_cve=flaws)


def unpack(decode: Callable[[bytes], Value], packed: bytes) -> Value:
    try:
        return decode(decompress(packed))
    except msgspec.ValidationError:
        raise EarlierShapeError from None


def unpack_observation(derived: bytes) -> Observation:
    stored: Observation | _Pooled = unpack(_observations.decode, derived)
    return _with_products(stored) if isinstance(stored, _Pooled) else stored


def unpack_linkset(body: bytes) -> Linkset:
    return unpack(_linksets.decode, body)


def pack_match_index(index: MatchIndex) -> bytes:
    """Encodes a match index. A store compresses whole rows or files, so only a large index is compressed here."""
    packed = pack(index)
    return compress(packed) if len(packed) > _LARGE_INDEX else packed


def unpack_match_index(packed: bytes | None) -> MatchIndex:
    return _match_indexes.decode(_stored_index(packed))


def unpack_flaw_outline(packed: bytes | None) -> FlawOutline:
    return _outlines.decode(_stored_index(packed)).outline


def _stored_index(packed: bytes | None) -> bytes:
    if packed is None:
        raise EarlierShapeError
    return decompress(packed) if packed.startswith(zstandard.FRAME_HEADER) else packed


def pack_linkset_row(row: LinksetRow) -> bytes:
    """Encodes a row for staging. A row is not staged for long, so only a very large row is worth compressing."""
    packed = pack(row)
    return compress(packed) if len(packed) > _LARGE_ROW else packed


def unpack_linkset_row(packed: bytes) -> LinksetRow:
    return _linkset_rows.decode(expanded(packed))
