"""Gathers what a curator needs to accept or refuse one suggested duplicate."""

from typing import Annotated

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.operations.links.editing import EditOutcome, EditRequest, preview_edit
from concelier_pipeline.queries.links.duplicates import SuggestedDuplicate, duplicate_queue, with_sides
from concelier_pipeline.snapshot.catalog import Catalog


class DuplicateReview(WritesEveryKey, frozen=True):
    pair: SuggestedDuplicate
    position: Annotated[int, shown("The pair's number in the queue, from 1.")]
    total: int
    next_place: str
    accepting: Annotated[EditOutcome | None, shown("The preview of the link.")] = None
    refusing: EditOutcome | None = None
    obstacle: Annotated[str | None, shown("Why the pair cannot be linked.")] = None


def review_at(catalog: Catalog, place: str, with_previews: bool = True) -> DuplicateReview | None:
    """Returns the pair at this place of the queue, or the next after it. An empty queue gives None.

    The previews name watched products, so leave them out for a visitor who has no token.
    """
    queue = duplicate_queue(catalog)
    if not queue.pairs:
        return None
    position, total = queue.position_of(place), len(queue.pairs)
    pair, following = queue.pairs[position], queue.pairs[(position + 1) % total]
    accepting = refusing = obstacle = None
    if with_previews:
        try:
            refusing = preview_edit(catalog, EditRequest("refusal", pair.record, pair.flaw))
            accepting = preview_edit(catalog, EditRequest("link", pair.record, pair.flaw))
        except UsageError as error:
            obstacle = str(error)
    sides = with_sides(catalog, pair)
    return DuplicateReview(sides, position + 1, total, following.place, accepting, refusing, obstacle)
