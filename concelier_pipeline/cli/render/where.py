"""Formats the answer of `where` as plain lines, one for each component, so that `grep` and `sort` can read them."""

from collections.abc import Iterator
from itertools import groupby

from concelier_pipeline.model.text import first_few, listed
from concelier_pipeline.queries.watches.where import WhereAnswer

_MOST_UNCHECKED, _MOST_NAMED, _WIDEST = 10, 10, 70


def answer_lines(answer: WhereAnswer) -> Iterator[str]:
    yield answer.in_words
    watch_width = max((len(hit.watch) for hit in answer.items), default=0)
    width = min(max((len(hit.component) for hit in answer.items), default=0), _WIDEST)
    for _, hits in groupby(answer.items, lambda hit: hit.state):
        yield ""
        yield from (f"{hit.watch:{watch_width}}  {hit.component:{width}}  {hit.in_words}" for hit in hits)
    if answer.unchecked:
        yield from ("", "It may also be in what could not be checked:")
        gaps = (f"{watch.watch}: {watch.reason}" for watch in answer.unchecked if not watch.is_damaged)
        damage = (f"{watch.watch}: {watch.reason}" for watch in answer.unchecked if watch.is_damaged)
        yield from (f"  {line}" for line in (*damage, *first_few(gaps, _MOST_UNCHECKED)))
    yield from ["", *answer.notices] if answer.notices else ()


def summary_lines(answer: WhereAnswer, whole: bool) -> Iterator[str]:
    """Yields the short form that `show` prints: the names of the watches, grouped by the flaw's state in each."""
    yield answer.in_words
    for words, watches in answer.watches_by_state().items():
        yield f"{words}: {listed(watches, None if whole else _MOST_NAMED)}"
    yield from answer.notices
    if answer.items or answer.unchecked:
        yield f"`concelier where {answer.text}` has the packages, and what could not be checked."
