"""Recounts a tenant's running totals from its published linksets."""

from collections import Counter

from concelier_pipeline.model.digest import EMPTY_SUM, updated_sum
from concelier_pipeline.store.protocol import Store, column_pages
from concelier_pipeline.store.tables import LINKSETS


def recount(store: Store) -> tuple[str, dict[str, int]]:
    """Returns the sum of the linksets' hashes, from which the digest is made, and the tally."""
    running_sum = EMPTY_SUM
    tally: Counter[str] = Counter()
    for page in column_pages(store, LINKSETS, ("key", "content_hash", "facets")):
        running_sum = updated_sum(running_sum, (content_hash for _, content_hash, _ in page))
        tally.update(facet for _, _, facets in page for facet in facets.splitlines())
    return running_sum, dict(tally)
