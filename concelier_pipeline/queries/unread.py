"""The input that gave no observation: what was rejected, and what was skipped."""

from msgspec import Struct

from concelier_pipeline.store.protocol import OneOf, Store
from concelier_pipeline.store.tables import OPEN, REJECTIONS, SKIPPED


class Rejected(Struct, frozen=True):
    name: str
    cause: str
    feed: str
    at: str


class Skipped(Struct, frozen=True):
    name: str
    cause: str
    feed: str


def count_open_rejections(store: Store) -> int:
    return store.count(REJECTIONS, OneOf("open", [OPEN]))


def feeds_with_open_rejections(store: Store) -> set[str]:
    return {feed for (feed,) in store.select(REJECTIONS, ["feed"], OneOf("open", [OPEN]))}


def open_rejections(store: Store, most: int | None = None) -> list[Rejected]:
    """The latest first."""
    found = store.select(
        REJECTIONS, Rejected.__struct_fields__, OneOf("open", [OPEN]), order=["-at", "name"], limit=most
    )
    return [Rejected(*fields) for fields in found]


def skipped_files(store: Store) -> list[Skipped]:
    """Those of each feed's last read, by name."""
    return [Skipped(*fields) for fields in sorted(set(store.select(SKIPPED, Skipped.__struct_fields__)))]
