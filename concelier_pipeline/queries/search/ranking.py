"""The order of linksets, where a search asks about some of their conflicts only."""

from bisect import insort
from collections.abc import Sequence

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions, standing
from concelier_pipeline.store.packing import unpack_linkset

_ROWS_AT_ONCE = 100


def leaves_conflicts_out(catalog: Catalog, asked: Search) -> bool:
    return 0 < len(set(asked.reasons)) < len(REASONS) or (asked.decision == "open" and has_decisions(catalog))


def by_priority(catalog: Catalog, asked: Search, keys: Sequence[str], descending: bool, most: int | None) -> list[str]:
    """`keys` come in the order of their gravest conflict of any kind, which the index has."""
    ranked: list[tuple[float, str]] = []
    for batch in batched(keys, _ROWS_AT_ONCE):
        rows = catalog.rows(batch)
        decisions = decisions_of(catalog, rows.values()) if asked.decision == "open" else {}
        for key, row in rows.items():
            reasons = set(asked.reasons).difference(standing(decisions.get(key, [])))
            priorities = (one.priority for one in unpack_linkset(row.body).consequences if one.reason in reasons)
            insort(ranked, (max(priorities, default=0), key))
        # No conflict outranks its linkset's gravest, so the rest cannot reach the page.
        if descending and most and len(ranked) >= most and ranked[-most] >= (rows[batch[-1]].spread or 0, batch[-1]):
            break
    return [key for _, key in (reversed(ranked) if descending else ranked)]
