"""Defines the coverage that each publication stores, so that an answer about the past uses what was known then."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from concelier_pipeline.queries.coverage.databases import Holding
from concelier_pipeline.queries.coverage.unread_packages import UnreadInput


class PublishedCoverage(Struct, frozen=True):
    holdings: tuple[Holding, ...] = ()
    unread: tuple[UnreadInput, ...] = ()
    # False for a publication of release 0.2.0 or earlier, which took any large number of records for a whole database.
    is_recorded: bool = True


@lru_cache(maxsize=32)
def decode_coverage(text: str) -> PublishedCoverage:
    """Decodes a publication's `coverage`. Earlier releases stored a list there, or nothing."""
    if not text.startswith("{"):
        return PublishedCoverage(is_recorded=False)
    return msgspec.json.decode(text, type=PublishedCoverage)
