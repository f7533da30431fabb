"""How the large values in rows are packed."""

import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeVar

import msgspec
import zstandard
from msgspec.structs import replace

from concelier_pipeline.model.errors import NotReadyError, StoreError
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.match_index import FlawOutline, MatchIndex, OutlineOnly
from concelier_pipeline.model.observation import Affected, Observation, each_once
from concelier_pipeline.store.dictionary import DICTIONARY
from concelier_pipeline.store.tables import LinksetRow

Value = TypeVar("Value")

LEVEL = 3
DICTIONARY_ID = zstandard.ZstdCompressionDict(DICTIONARY).dict_id()
_LARGE_ROW, _LARGE_INDEX = 64 << 10, 4 << 10
_DAMAGED = "a stored value is damaged; on this tenant, `concelier verify` finds it and `concelier replay` mends it"


class DamagedError(StoreError):
    def __init__(self, message: str = _DAMAGED) -> None:
        super().__init__(message)


class EarlierShapeError(NotReadyError):
    def __init__(self) -> None:
        super().__init__(
            "an earlier release built this tenant's data in another shape. "
            "`concelier run` on the tenant builds it again, and loses nothing."
        )


# What unpacking a damaged value raises.
DAMAGE = (DamagedError, EarlierShapeError, msgspec.DecodeError, UnicodeDecodeError)


class _Codecs(threading.local):
    """A zstd context is costly to make and unsafe to share between threads."""

    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(DICTIONARY, zstandard.DICT_TYPE_FULLDICT)
        dictionary.precompute_compress(level=LEVEL)
        self.compressor = zstandard.ZstdCompressor(dict_data=dictionary)
        # It also reads what was packed without the dictionary, as all of store format 1 was.
        self.decompressor = zstandard.ZstdDecompressor(dictionary)


class _Pooled(NamedTuple):
    """An observation whose flaws have products in common: a kernel erratum lists the same thousands for each CVE."""

    without_products: Observation
    products: list[Affected]
    # By CVE, the positions of its products in that list.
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


def decompress(data: bytes) -> bytes:
    try:
        return _codecs.decompressor.decompress(data)
    except zstandard.ZstdError:
        raise DamagedError from None


def expanded(value: bytes) -> bytes:
    """For a value that may be stored as it is. What is damaged stays so, for the checks to find and name."""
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
        {cve: msgspec.Raw(pack([position[id(one)] for one in part.affected])) for cve, part in flaws.items()},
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
    observation = _with_products(stored) if isinstance(stored, _Pooled) else stored
    # Readers before version 3 left these facts unsaid. Such rows are read until the tenant's next run.
    if observation.format in ("csaf", "kev") and observation.cites_sources:
        return replace(observation, cites_sources=False, known_exploited=observation.format == "kev")
    if observation.status != "active" and observation.format == "osv" and is_cve(observation.advisory_id):
        return replace(observation, converted=True)
    return observation


def unpack_linkset(body: bytes) -> Linkset:
    return unpack(_linksets.decode, body)


def pack_match_index(index: MatchIndex) -> bytes:
    """A store compresses whole rows or files, so only a large index is worth compressing by itself."""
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
    """Only to be staged, which is not for long. So only a very large one is worth compressing."""
    packed = pack(row)
    return compress(packed) if len(packed) > _LARGE_ROW else packed


def unpack_linkset_row(packed: bytes) -> LinksetRow:
    return _linkset_rows.decode(expanded(packed))
