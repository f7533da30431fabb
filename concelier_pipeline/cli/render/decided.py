"""Formats the result of `concelier decide` for the terminal."""

from collections.abc import Iterator

from concelier_pipeline.cli.render.decision_line import decision_line
from concelier_pipeline.cli.render.effects import effect_lines
from concelier_pipeline.model.text import first_few
from concelier_pipeline.operations.decision_log import Decided

_MOST_LISTED = 20


def decided_lines(decided: Decided, dry_run: bool) -> Iterator[str]:
    """Yields the decisions and their effects. A dry run leaves nothing out, since the user decides on what it shows."""
    most, decisions = None if dry_run else _MOST_LISTED, decided.decisions
    yield from first_few((f"{decision.advisory_id} {decision_line(decision)}" for decision in decisions), most)
    yield from first_few((f"It replaces: {old.advisory_id} {decision_line(old)}" for old in decided.replaced), most)
    if decided.effects:
        yield from effect_lines(decided.effects, most)
    left = {made.advisory_id: made.open_spans for made in decisions if made.open_spans and not made.withdrawal}
    yield from first_few((f"Spans of {name} that stay open: {count:,}" for name, count in left.items()), most)
    if dry_run:
        yield f"This was a dry run, so nothing is stored. Decisions that it would save: {len(decisions):,}"
        yield f"To save only if the conflict is still as shown, give --seen {decided.seen} in place of --dry-run."
        yield "That code does not record your choice, so keep the other options the same."
    elif len(decisions) != 1:
        yield f"{len(decisions):,} in all"
    if decided.batch and not (dry_run or decisions[0].withdrawal):
        yield f"To undo the batch: concelier decide --undo {decided.batch} --why TEXT"
