"""Summarises a tenant's linksets: their counts, and the open conflicts with the highest priority."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from concelier_pipeline.linking.consequences import LEAST_PRIORITY
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.queries.conflict_states import settled_in
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.snapshot.decisions import decisions_of
from concelier_pipeline.store.checksums import is_intact
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, Store
from concelier_pipeline.store.state import added_counts, load_state
from concelier_pipeline.store.tables import LINKSETS

MOST_LISTED = 10


class Pair(NamedTuple):
    one: str
    other: str
    # The number of linksets that both scorers rate in a comparable way, and the number of those where they differ.
    both_rate: int
    apart: int

    @property
    def share(self) -> float:
        return self.apart / self.both_rate


class Overview(NamedTuple):
    tally: dict[str, int]
    # What this run added to the tally.
    change: dict[str, int]
    # `gravest` has the linksets whose conflicts have the highest priority. `widest` has, of the linksets whose
    # conflicts change the severity band but no verdict, those whose ratings are furthest apart. Both leave out a
    # linkset whose highest-priority conflict is decided.
    gravest: list[Linkset]
    widest: list[Linkset]

    def counts(self, kind: str) -> dict[str, tuple[int, int]]:
        """Returns the number of linksets and its change, for each label of a kind such as `source` or `reason`.

        The label with the most linksets comes first.
        """
        labels = sorted(self.tally.keys() | self.change.keys(), key=lambda label: (-self.tally.get(label, 0), label))
        return {
            label.removeprefix(f"{kind} "): (self.tally.get(label, 0), self.change.get(label, 0))
            for label in labels
            if label.startswith(f"{kind} ")
        }

    def pairs(self) -> list[Pair]:
        """Returns the pairs of scorers. The pair that rates the most flaws in common comes first."""
        pairs = []
        for names, (both_rate, _) in self.counts("both-rate").items():
            first, second = names.split()
            if both_rate:
                pairs.append(Pair(first, second, both_rate, self.tally.get(f"rate-apart {names}", 0)))
        return pairs


def overview(store: Store, tally_before: dict[str, int]) -> Overview:
    with store.snapshot():
        tally = load_state(store).tally
        gravest = _first(store, Compare("spread", ">=", 0))
        of_bands = Compare("spread", ">=", LEAST_PRIORITY["band"]), Compare("spread", "<", LEAST_PRIORITY["fix"])
        widest = _first(store, *of_bands)
    return Overview(
        tally, added_counts(tally, {label: -count for label, count in tally_before.items()}), gravest, widest
    )


def _first(store: Store, *where: Compare) -> list[Linkset]:
    return list(islice(_undecided(store, *where), MOST_LISTED))


def _undecided(store: Store, *where: Compare) -> Iterator[Linkset]:
    skip, size, corrections = 0, MOST_LISTED, Corrections(Present(store))
    while page := store.find(LINKSETS, *where, order=["-spread", "-key"], limit=size, skip=skip):
        # A damaged linkset is skipped here, since the checks report it.
        rows = list(filter(is_intact, page))
        decisions = decisions_of(Present(store), rows)
        for row in rows:
            conflict, _ = (linkset := unpack_linkset(row.body)).ranked_conflicts[0]
            if conflict.reason not in settled_in(row, decisions.get(row.key, ()), corrections):
                yield linkset
        skip, size = skip + size, min(2 * size, PAGE_SIZE)
