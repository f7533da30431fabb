"""Describes how much of a store a check examines."""

import heapq
import random
from collections.abc import Iterator
from itertools import chain, groupby
from typing import NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.store.protocol import PAGE_SIZE, Store, key_pages
from concelier_pipeline.store.state import TenantState
from concelier_pipeline.store.tables import LINKSETS, STAGED

# A store with no more revisions than this is always checked whole.
SAMPLE = 1000
# The number of items that have passed before and are checked again.
RECHECKED = 50
# A backfill publishes thousands of days, so each day takes a small sample and checks nothing again.
_SAMPLE_OF_A_PAST_DAY = 2

# The number of items that were checked, and the fault of each failing item by its name.
Outcome = tuple[int, dict[str, str]]


class Scope(NamedTuple):
    state: TenantState
    # The check's position when it last passed.
    passed: int
    everything: bool

    def seeded_random(self) -> random.Random:
        return random.Random(f"{self.state.observation_sum} {self.state.build}")

    @property
    def sample_size(self) -> int:
        return _SAMPLE_OF_A_PAST_DAY if self.state.backfill_at else SAMPLE

    def recheck(self, last_cursor: int) -> list[int]:
        if self.state.backfill_at:
            return []
        return self.seeded_random().sample(range(1, last_cursor + 1), min(RECHECKED, last_cursor))


def merged(*sorted_pages: Iterator[list[str]]) -> Iterator[list[str]]:
    """Merges several sorted scans into pages of keys, without duplicates."""
    keys = heapq.merge(*map(chain.from_iterable, sorted_pages))
    return batched((key for key, _ in groupby(keys)), PAGE_SIZE)


def every_linkset_key(store: Store) -> Iterator[list[str]]:
    return merged(key_pages(store, STAGED), key_pages(store, LINKSETS))
