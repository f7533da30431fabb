"""Formats corrections for the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from concelier_pipeline.cli.render.effects import effect_lines

if TYPE_CHECKING:
    from concelier_pipeline.operations.correct import Corrected


def corrected_lines(corrected: "Corrected", dry_run: bool) -> Iterator[str]:
    made = corrected.correction
    yield f"{made.advisory_id}  " + "Preview. " * dry_run + made.in_words
    if made.state != "withdrawn":
        yield from (f"It replaces: {earlier.in_words}" for earlier in corrected.replaces)
    if corrected.claims:
        yield "The sources say:"
    for claim in corrected.claims:
        yield f"  {claim.source} {claim.advisory_id}  {'; '.join(claim.says)}" + "  (the same)" * claim.agrees
    yield from effect_lines(corrected.effects)
    yield from (f"It settles {reason}." for reason in corrected.settles)
    yield from corrected.notes
    if dry_run and corrected.seen:
        yield f"This was a dry run, and nothing is stored. To save only what it shows, add --seen {corrected.seen}"
    elif corrected.saved:
        yield f"Saved and published as {made.id}."
