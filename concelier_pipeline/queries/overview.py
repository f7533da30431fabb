"""A tenant's linksets at a glance, as they will stand once the staged build is published."""

import heapq
from collections import Counter
from typing import NamedTuple

from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.snapshot.linkset_rows import is_intact
from concelier_pipeline.snapshot.linksets import latest_rows
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import Compare, OneOf, Store, column_pages
from concelier_pipeline.store.state import added_counts, load_state
from concelier_pipeline.store.tables import LINKSETS, STAGED

MOST_WIDEST = 10


class Pair(NamedTuple):
    one: str
    other: str
    # Linksets that both sources rate, and those of them in which they differ.
    both_rate: int
    apart: int


class Overview(NamedTuple):
    tally: dict[str, int]
    # What the staged build adds to the tally.
    change: dict[str, int]
    widest: list[Linkset]

    def counts(self, kind: str) -> dict[str, tuple[int, int]]:
        """By `source` or by `reason`: the number of linksets, and its change. The greatest comes first."""
        labels = sorted(self.tally.keys() | self.change.keys(), key=lambda label: (-self.tally.get(label, 0), label))
        return {
            label.removeprefix(f"{kind} "): (self.tally.get(label, 0), self.change.get(label, 0))
            for label in labels
            if label.startswith(f"{kind} ")
        }

    def pairs(self) -> list[Pair]:
        """Those that rate the most flaws in common come first."""
        pairs = []
        for names, (both_rate, _) in self.counts("both-rate").items():
            one, other = names.split()
            if both_rate:
                pairs.append(Pair(one, other, both_rate, self.tally.get(f"rate-apart {names}", 0)))
        return pairs


def overview(store: Store) -> Overview:
    """Reads the staged rows and those that they replace, so it costs what changed."""
    whole_facets: Counter[str] = Counter()
    candidates: list[tuple[float, str]] = []
    replaced: set[str] = set()
    columns = ("key", "spread", "facets")
    with store.snapshot():
        for staged in column_pages(store, STAGED, columns, size=5000):
            old = store.select(LINKSETS, columns, OneOf("key", [key for key, _, _ in staged]))
            whole_facets.update(facets for _, _, facets in staged)
            whole_facets.subtract(facets for _, _, facets in old)
            replaced.update(key for key, spread, _ in old if spread is not None)
            candidates += [(spread, key) for key, spread, _ in staged if spread is not None]
            candidates = heapq.nlargest(MOST_WIDEST, candidates)
        conflicted = Compare("spread", ">=", 0)
        published = store.select(
            LINKSETS, ("spread", "key"), conflicted, order=["-spread", "-key"], limit=MOST_WIDEST + len(replaced)
        )
        candidates += [(spread, key) for spread, key in published if key not in replaced]
        keys = [key for _, key in heapq.nlargest(MOST_WIDEST, candidates)]
        rows = latest_rows(store, keys)
        tally = load_state(store).tally

    change: Counter[str] = Counter()
    for facets, count in whole_facets.items():
        change.update(dict.fromkeys(facets.splitlines(), count))
    # A damaged linkset is for the checks to report.
    widest = [unpack_linkset(rows[key].body) for key in keys if is_intact(rows[key])]
    return Overview(added_counts(tally, change), added_counts({}, change), widest)
