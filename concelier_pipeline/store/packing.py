"""How the large values in rows are packed."""

import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec
import zstandard
from msgspec.structs import replace

from concelier_pipeline.model.errors import NotReadyError, StoreError
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.store.tables import LinksetRow

Value = TypeVar("Value")


class DamagedError(StoreError):
    pass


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
        self.compressor = zstandard.ZstdCompressor(level=1)
        # Without entropy coding: a third larger, and several times as fast both ways.
        self.light_compressor = zstandard.ZstdCompressor(level=-1)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()
_observations = msgspec.msgpack.Decoder(Observation)
_linksets = msgspec.json.Decoder(Linkset)

pack = msgspec.msgpack.Encoder().encode
unpack_linkset_row = msgspec.msgpack.Decoder(LinksetRow).decode


def compress(data: bytes) -> bytes:
    return _codecs.compressor.compress(data)


def compress_lightly(data: bytes) -> bytes:
    """For what is derived, and read often."""
    return _codecs.light_compressor.compress(data)


def decompress(data: bytes) -> bytes:
    try:
        return _codecs.decompressor.decompress(data)
    except zstandard.ZstdError:
        raise DamagedError(
            "a stored value is damaged; on this tenant, `concelier verify` finds it and `concelier replay` mends it"
        ) from None


def pack_observation(observation: Observation) -> bytes:
    return compress_lightly(pack(observation))


def unpack(decode: Callable[[bytes], Value], packed: bytes) -> Value:
    try:
        return decode(decompress(packed))
    except msgspec.ValidationError:
        raise EarlierShapeError from None


def unpack_observation(derived: bytes) -> Observation:
    observation = unpack(_observations.decode, derived)
    # Readers before version 3 left these facts unsaid. Such rows are read until the tenant's next run.
    if observation.format in ("csaf", "kev") and observation.cites_sources:
        return replace(observation, cites_sources=False, known_exploited=observation.format == "kev")
    if observation.status != "active" and observation.format == "osv" and is_cve(observation.advisory_id):
        return replace(observation, converted=True)
    return observation


def unpack_linkset(body: bytes) -> Linkset:
    return unpack(_linksets.decode, body)
