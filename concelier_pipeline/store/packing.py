"""How the large values in rows are packed."""

import threading

import msgspec
import zstandard

from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.store.protocol import StoreError
from concelier_pipeline.store.tables import LinksetRow


class DamagedError(StoreError):
    pass


# What unpacking a damaged value raises.
DAMAGE = (DamagedError, msgspec.DecodeError, UnicodeDecodeError)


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
        raise DamagedError("a stored value is damaged; `concelier verify` finds it, and `replay` mends it") from None


def pack_observation(observation: Observation) -> bytes:
    return compress_lightly(pack(observation))


def unpack_observation(derived: bytes) -> Observation:
    return _observations.decode(decompress(derived))


def unpack_linkset(body: bytes) -> Linkset:
    return _linksets.decode(decompress(body))
