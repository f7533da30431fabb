"""Computes a digest of a set that can be updated as members come and go. It is based on the sum of their hashes."""

import hashlib
from collections.abc import Iterable

from concelier_pipeline.model.canonical import sha256_hex

# The width of a member's hash, in bytes. Colliding sums of 256-bit hashes can be searched for, but not at 2,048 bits.
_WIDTH = 256
_MODULUS = 2 ** (8 * _WIDTH)
EMPTY_SUM = "0"


def _total(members: Iterable[str]) -> int:
    return sum(int.from_bytes(hashlib.shake_256(member.encode()).digest(_WIDTH)) for member in members)


def updated_sum(running_sum: str, added: Iterable[str], removed: Iterable[str] = ()) -> str:
    return format((int(running_sum, 16) + _total(added) - _total(removed)) % _MODULUS, "x")


def combined(running_sum: str, other_sum: str) -> str:
    return format((int(running_sum, 16) + int(other_sum, 16)) % _MODULUS, "x")


def digest_of(running_sum: str) -> str:
    return sha256_hex(running_sum.encode())
