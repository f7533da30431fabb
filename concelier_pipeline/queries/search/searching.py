"""Finds the linksets that a search matches, in the order that the search asks for."""

import operator
from bisect import insort
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.queries.search.filters import Search, conditions
from concelier_pipeline.snapshot.catalog import Catalog, Present, catalog_of
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions, standing
from concelier_pipeline.snapshot.readiness import last_whole_publication
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import PAGE_SIZE, Compare, Condition, HasWords, NoneOf, OneOf, Store
from concelier_pipeline.store.tables import LINKSETS, LinksetRow

# For each sort, its column and its default direction.
_SORTS = {
    "modifiedAt": ("modified_at", "desc"),
    "publishedAt": ("published_at", "desc"),
    "severity": ("severity", "desc"),
    "source": ("source", "asc"),
    "advisoryId": ("key", "asc"),
    "consequence": ("spread", "desc"),
}
# If fewer than one linkset in this many match, walking the sort's index would pass over too many other linksets.
_SPARSE = 10
# The words of a search are common if at least one linkset in this many has them.
_COMMON = 4

# A pasted page of text has more words than a database takes in one query. The other words are compared in Python.
_MOST_INDEXED_WORDS = 32
_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_ROWS_AT_ONCE = 100


class Found(NamedTuple):
    catalog: Catalog
    keys: list[str]
    total: int
    # Whether a run has published some of its changes, and not yet all.
    publishing: bool = False

    def pages(self) -> Iterator[list[LinksetRow]]:
        for keys in batched(self.keys, PAGE_SIZE):
            rows = self.catalog.rows(keys)
            yield [rows[key] for key in keys]


def search(store: Store, asked: Search, as_of: str | None = None, paged: bool = True) -> Found:
    """Runs a search. Call this inside `store.snapshot()`. If `paged` is false, the result has every match."""
    wanted = slice((asked.page - 1) * asked.page_size, asked.page * asked.page_size) if paged else slice(0, None)
    field, _, direction = (asked.sort or ("consequence" if asked.reasons else "modifiedAt")).partition(" ")
    column, usual = _SORTS[field]
    order = _Order(list(dict.fromkeys((column, "key"))), descending=(direction or usual) == "desc")
    if as_of is not None:
        return _in_the_past(catalog_of(store, as_of), asked, order, wanted)
    return _in_the_present(Present(store), asked, order, wanted)


class _Order(NamedTuple):
    # The columns to sort by. The last column is the key.
    columns: list[str]
    descending: bool

    def keys(self, matches: list[tuple[Any, ...]]) -> list[str]:
        matches.sort(key=lambda match: (match[0] is not None, match), reverse=self.descending)
        return [match[-1] for match in matches]


def _in_the_present(catalog: Present, asked: Search, order: _Order, wanted: slice) -> Found:
    store, state = catalog.store, catalog.state
    catalog.require_linksets()
    where = [_within_limit(store, condition) for condition in conditions(catalog, asked)]
    everything, publishing = state.tally.get("linksets", 0), bool(last_whole_publication(store, state))
    total = store.count(LINKSETS, *where) if where else everything
    if wanted.start >= total:
        keys = []
    elif order.columns[0] == "spread" and leaves_conflicts_out(catalog, asked):
        candidates = order.keys(store.select(LINKSETS, order.columns, *where))
        keys = by_priority(catalog, asked, candidates, order.descending, wanted.stop)[wanted]
    elif wanted.stop is None or (total * _SPARSE < everything and not _only_words(where)):
        keys = order.keys(store.select(LINKSETS, order.columns, *where))[wanted]
    else:
        by = [f"-{name}" if order.descending else name for name in order.columns]
        if total * _COMMON >= everything:
            where = [
                condition._replace(are_common=True) if isinstance(condition, HasWords) else condition
                for condition in where
            ]
        page = store.select(LINKSETS, ["key"], *where, order=by, limit=asked.page_size, skip=wanted.start)
        keys = [key for (key,) in page]
    return Found(catalog, keys, total, publishing)


def _only_words(where: list[Condition]) -> bool:
    """Tells whether all conditions are on words.

    Words are tested without reading a row, so even a long walk along the sort's index is then the quicker way.
    """
    return all(isinstance(condition, HasWords) for condition in where)


def _within_limit(store: Store, condition: Condition) -> Condition:
    if not isinstance(condition, HasWords) or len(condition.words) <= _MOST_INDEXED_WORDS:
        return condition
    longest = HasWords(sorted(condition.words, key=len)[-_MOST_INDEXED_WORDS:])
    candidates = store.select(LINKSETS, ("key", "words"), longest)
    return OneOf("key", [key for key, words in candidates if set(words.split()).issuperset(condition.words)])


def _in_the_past(catalog: Catalog, asked: Search, order: _Order, wanted: slice) -> Found:
    """Searches a past moment. The past has no index, so every linkset is built again."""
    where = conditions(catalog, asked)
    rows = (row for page in catalog.pages() for row in page if all(_holds(condition, row) for condition in where))
    keys = order.keys([tuple(getattr(row, name) for name in order.columns) for row in rows])
    if order.columns[0] == "spread" and leaves_conflicts_out(catalog, asked):
        return Found(catalog, by_priority(catalog, asked, keys, order.descending, wanted.stop)[wanted], len(keys))
    return Found(catalog, keys[wanted], len(keys))


def _holds(condition: Condition, row: LinksetRow) -> bool:
    value = getattr(row, condition.column)
    if isinstance(condition, HasWords):
        return set(value.split()).issuperset(condition.words)
    if isinstance(condition, Compare):
        return value is not None and bool(_OPERATORS[condition.operator](value, condition.value))
    is_absent = set(condition.values).isdisjoint(value if condition.column == "tags" else [value])
    return is_absent == isinstance(condition, NoneOf)


def leaves_conflicts_out(catalog: Catalog, asked: Search) -> bool:
    return 0 < len(set(asked.reasons)) < len(REASONS) or (asked.decision == "open" and has_decisions(catalog))


def by_priority(catalog: Catalog, asked: Search, keys: Sequence[str], descending: bool, most: int | None) -> list[str]:
    """Sorts linksets by the priority of only those conflicts that the search asks for.

    `keys` must be in the order of each linkset's gravest conflict of any kind, which is the order of the index.
    """
    ranked: list[tuple[float, str]] = []
    for batch in batched(keys, _ROWS_AT_ONCE):
        rows = catalog.rows(batch)
        decisions = decisions_of(catalog, rows.values()) if asked.decision == "open" else {}
        for key, row in rows.items():
            reasons = set(asked.reasons).difference(standing(decisions.get(key, [])))
            priorities = (
                consequence.priority
                for consequence in unpack_linkset(row.body).consequences
                if consequence.reason in reasons
            )
            insort(ranked, (max(priorities, default=0), key))
        # No conflict outranks its linkset's gravest conflict, so the remaining linksets cannot reach the page.
        if descending and most and len(ranked) >= most and ranked[-most] >= (rows[batch[-1]].spread or 0, batch[-1]):
            break
    return [key for _, key in (reversed(ranked) if descending else ranked)]
