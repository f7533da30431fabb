"""Formats the effects of a decision, a correction or a link for the terminal."""

from collections.abc import Iterator

from concelier_pipeline.model.text import first_few, listed
from concelier_pipeline.queries.effects.report import Effects


def effect_lines(effects: Effects, most: int | None = None) -> Iterator[str]:
    """Yields the lines to pass to `say`. Each list is cut to `most` lines, followed by the number that are left out."""
    names_flaws = len(effects.flaws) > 1
    if effects.silenced:
        yield f"No open finding is left of: {listed(effects.silenced, None)}"
    if effects.unlisted:
        yield f"These may change, but have too many versions to list: {listed(effects.unlisted, None)}"
    elif not effects.versions:
        yield "No version changes its verdict or band."
    for change, lines in effects.by_change().items():
        yield f"{change}:"
        texts = (f"{line.advisory_id} " * names_flaws + f"{line.package}  {'; '.join(line.spans)}" for line in lines)
        yield from (f"  {line}" for line in first_few(texts, most))
    yield from filter(None, [effects.unordered_in_words])
    yield "Watched products:" if effects.watched else "No watched product is touched."
    watched = (
        f"{change.advisory_id} " * names_flaws + f"{change.watch}  {change.purl}  {change.in_words}"
        for change in effects.watched
    )
    yield from (f"  {line}" for line in first_few(watched, most))
    yield from effects.notes
