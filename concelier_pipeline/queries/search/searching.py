"""Finds the linksets that a search matches, in the order that the search asks for."""

import operator
from bisect import insort
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.queries.conflict_states import settled_in
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.search.filters import Search, conditions, conditions_by_reason
from concelier_pipeline.queries.watches.watched_flaws import watches_by_flaw
from concelier_pipeline.snapshot.catalog import Catalog, Present, catalog_of
from concelier_pipeline.snapshot.decisions import decisions_of, has_decisions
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
    # By key, the watched products that a flaw is a finding of. None if the caller may not see watches.
    watches: Mapping[str, list[str]] | None = None

    def watches_of(self, key: str) -> list[str]:
        return (self.watches or {}).get(key, [])

    def pages(self) -> Iterator[list[LinksetRow]]:
        for keys in batched(self.keys, PAGE_SIZE):
            rows = self.catalog.rows(keys)
            yield [rows[key] for key in keys]


def search(
    store: Store, asked: Search, as_of: str | None = None, paged: bool = True, sees_watches: bool = False
) -> Found:
    """Runs a search. Call this inside `store.snapshot()`. If `paged` is false, the result has every match.

    If `sees_watches` is true, the order of consequence starts with the conflicts that touch a watched product. That
    order tells what is watched, so it is only for a caller who may see watches.
    """
    wanted = slice((asked.page - 1) * asked.page_size, asked.page * asked.page_size) if paged else slice(0, None)
    field, _, direction = (asked.sort or ("consequence" if asked.reasons else "modifiedAt")).partition(" ")
    column, usual = _SORTS[field]
    order = _Order(list(dict.fromkeys((column, "key"))), descending=(direction or usual) == "desc")
    catalog = Present(store) if as_of is None else catalog_of(store, as_of)
    watches = watches_by_flaw(catalog) if sees_watches else None
    leading = set(watches or ()) if field == "consequence" else set()
    if isinstance(catalog, Present):
        return _in_the_present(catalog, asked, order, wanted, leading)._replace(watches=watches)
    return _in_the_past(catalog, asked, order, wanted, leading)._replace(watches=watches)


class _Order(NamedTuple):
    # The columns to sort by. The last column is the key.
    columns: list[str]
    descending: bool

    def keys(self, matches: list[tuple[Any, ...]]) -> list[str]:
        matches.sort(key=lambda match: (match[0] is not None, match), reverse=self.descending)
        return [match[-1] for match in matches]


def _in_the_present(catalog: Present, asked: Search, order: _Order, wanted: slice, leading: set[str]) -> Found:
    store, state = catalog.store, catalog.state
    catalog.require_linksets()
    where = [_within_limit(store, condition) for condition in conditions(catalog, asked)]
    total = store.count(LINKSETS, *where) if where else state.tally.get("linksets", 0)
    groups = [(where, total)]
    if leading:
        matches = store.select(LINKSETS, ("key", "spread"), OneOf("key", leading), *where)
        first = [key for key, priority in matches if priority is not None]
        groups = [([OneOf("key", first)], len(first)), ([*where, NoneOf("key", first)], total - len(first))]
    keys: list[str] = []
    before = 0
    for of_group, size in groups if order.descending else reversed(groups):
        start, stop = max(wanted.start - before, 0), None if wanted.stop is None else wanted.stop - before
        if start < size and (stop is None or stop > 0):
            keys += _keys(catalog, asked, order, of_group, size, slice(start, stop))
        before += size
    return Found(catalog, keys, total, bool(last_whole_publication(store, state)))


def _keys(
    catalog: Present, asked: Search, order: _Order, where: list[Condition], total: int, wanted: slice
) -> list[str]:
    """Returns the wanted part of the `total` linksets that meet the conditions, in order."""
    store, everything = catalog.store, catalog.state.tally.get("linksets", 0)
    if order.columns[0] == "spread" and leaves_conflicts_out(catalog, asked):
        candidates = order.keys(store.select(LINKSETS, order.columns, *where))
        return by_priority(catalog, asked, candidates, order.descending, wanted.stop)[wanted]
    if wanted.stop is None or (total * _SPARSE < everything and not _only_words(where)):
        return order.keys(store.select(LINKSETS, order.columns, *where))[wanted]
    by = [f"-{name}" if order.descending else name for name in order.columns]
    if total * _COMMON >= everything:
        where = [
            condition._replace(are_common=True) if isinstance(condition, HasWords) else condition for condition in where
        ]
    page = store.select(LINKSETS, ["key"], *where, order=by, limit=wanted.stop - wanted.start, skip=wanted.start)
    return [key for (key,) in page]


def count_conflicts(catalog: Present, asked: Search) -> int:
    """Counts the conflicts that a search asks for. Its `total` counts flaws, and one flaw may have several."""
    store = catalog.store
    return sum(
        store.count(LINKSETS, *(_within_limit(store, condition) for condition in where))
        for where in conditions_by_reason(catalog, asked)
    )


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


def _in_the_past(catalog: Catalog, asked: Search, order: _Order, wanted: slice, leading: set[str]) -> Found:
    """Searches a past moment. The past has no index, so every linkset is built again."""
    where = conditions(catalog, asked)
    rows = (row for page in catalog.pages() for row in page if all(_holds(condition, row) for condition in where))
    matches = [tuple(getattr(row, name) for name in order.columns) for row in rows]
    keys = order.keys(matches)
    if order.columns[0] == "spread" and leaves_conflicts_out(catalog, asked):
        keys = by_priority(catalog, asked, keys, order.descending, None if leading else wanted.stop)
    first = {match[-1] for match in matches if match[-1] in leading and match[0] is not None}
    keys.sort(key=lambda key: (key in first) != order.descending)
    return Found(catalog, keys[wanted], len(matches))


def _holds(condition: Condition, row: LinksetRow) -> bool:
    value = getattr(row, condition.column)
    if isinstance(condition, HasWords):
        return set(value.split()).issuperset(condition.words)
    if isinstance(condition, Compare):
        return value is not None and bool(_OPERATORS[condition.operator](value, condition.value))
    is_absent = set(condition.values).isdisjoint(value if condition.column == "tags" else [value])
    return is_absent == isinstance(condition, NoneOf)


def leaves_conflicts_out(catalog: Catalog, asked: Search) -> bool:
    is_judged = asked.decision == "open" and (has_decisions(catalog) or bool(Corrections(catalog).placed))
    return 0 < len(set(asked.reasons)) < len(REASONS) or is_judged


def by_priority(catalog: Catalog, asked: Search, keys: Sequence[str], descending: bool, most: int | None) -> list[str]:
    """Sorts linksets by the priority of only those conflicts that the search asks for.

    `keys` must be in the order of each linkset's highest conflict priority, over all reasons, which is the order of the
    index.
    """
    ranked: list[tuple[float, str]] = []
    corrections = Corrections(catalog)
    for batch in batched(keys, _ROWS_AT_ONCE):
        rows = catalog.rows(batch)
        decisions = decisions_of(catalog, rows.values()) if asked.decision == "open" else {}
        for key, row in rows.items():
            settled = settled_in(row, decisions.get(key, []), corrections) if asked.decision == "open" else ()
            reasons = set(asked.reasons).difference(settled)
            priorities = (
                consequence.priority
                for consequence in unpack_linkset(row.body).consequences
                if consequence.reason in reasons
            )
            insort(ranked, (max(priorities, default=0), key))
        # No conflict has a higher priority than the index gives for its linkset, so the remaining linksets cannot reach
        # the page.
        if descending and most and len(ranked) >= most and ranked[-most] >= (rows[batch[-1]].spread or 0, batch[-1]):
            break
    return [key for _, key in (reversed(ranked) if descending else ranked)]
