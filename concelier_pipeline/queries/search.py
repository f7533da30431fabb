"""Finding linksets by what they are about, a page at a time. Every filter and sort has an index."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from concelier_pipeline.model import tags
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import MAX_ID_LENGTH, checked_slug, fold
from concelier_pipeline.model.linkset import Reason
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.query import parse_query
from concelier_pipeline.snapshot.linksets import leads_to
from concelier_pipeline.snapshot.readiness import last_whole_publication, require_first_run_finished
from concelier_pipeline.store.protocol import Compare, Condition, OneOf, Store, get
from concelier_pipeline.store.state import load_state
from concelier_pipeline.store.tables import LINKSETS, LinksetRow

MAX_VALUES = 100
MAX_PAGE_SIZE = 200

Sort = Literal[
    "modifiedAt", "modifiedAt asc", "modifiedAt desc",
    "publishedAt", "publishedAt asc", "publishedAt desc",
    "severity", "severity asc", "severity desc",
    "source", "source asc", "source desc",
    "advisoryId", "advisoryId asc", "advisoryId desc",
]  # fmt: skip
# The column, and the direction where none is given.
_SORTS = {
    "modifiedAt": ("modified_at", "desc"),
    "publishedAt": ("published_at", "desc"),
    "severity": ("severity", "desc"),
    "source": ("source", "asc"),
    "advisoryId": ("key", "asc"),
}
# Where fewer than one linkset in this many match, walking the sort's index would pass over too many others.
_SPARSE = 10

_Values = Annotated[list[str], Field(max_length=MAX_VALUES, fail_fast=True)]
_Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Score = Annotated[float, Field(ge=0, le=10)]


class Search(BaseModel):
    """All the filters that are given must hold. Of several purls or CPEs, any one will do."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, validate_by_name=True)

    purl: _Values = []
    cpe: _Values = []
    cve: _Id | None = None
    ghsa: _Id | None = None
    advisory_id: _Id | None = None
    source: str | None = None
    severity_min: _Score | None = None
    severity_max: _Score | None = None
    published_since: str | None = None
    modified_since: str | None = None
    conflict: Annotated[list[Reason], Field(fail_fast=True)] = []
    known_exploited: bool | None = None
    sort: Sort = "modifiedAt"
    page: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    page_size: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 50


class Found(NamedTuple):
    rows: list[LinksetRow]
    total: int
    # A run has published some of its changes, and not yet all.
    publishing: bool


def search(store: Store, asked: Search) -> Found:
    """Call it inside `store.snapshot()`."""
    where = [*_by_tags(asked), *_by_ids(store, asked), *_by_bounds(asked)]
    state = load_state(store)
    require_first_run_finished(store, state)
    everything, publishing = state.tally.get("linksets", 0), bool(last_whole_publication(store, state))
    total = store.count(LINKSETS, *where) if where else everything
    skip = (asked.page - 1) * asked.page_size
    if skip >= total:
        return Found([], total, publishing)

    field, _, direction = asked.sort.partition(" ")
    column, usual = _SORTS[field]
    descending = (direction or usual) == "desc"
    columns = list(dict.fromkeys((column, "key")))
    if total * _SPARSE < everything:
        matches = store.select(LINKSETS, columns, *where)
        matches.sort(key=lambda match: (match[0] is not None, match), reverse=descending)
        page = matches[skip : skip + asked.page_size]
    else:
        order = [f"-{name}" if descending else name for name in columns]
        page = store.select(LINKSETS, ["key"], *where, order=order, limit=asked.page_size, skip=skip)
    keys = [match[-1] for match in page]
    rows = get(store, LINKSETS, keys)
    return Found([rows[key] for key in keys], total, publishing)


def _by_tags(asked: Search) -> Iterator[Condition]:
    if asked.purl:
        yield OneOf("tags", {tags.package(key) for purl in asked.purl for key in _keys_of(purl)})
    if asked.cpe:
        yield OneOf("tags", {_cpe_tag(cpe) for cpe in asked.cpe})
    if asked.source is not None:
        yield OneOf("tags", [tags.source(checked_slug(asked.source, "source"))])
    if asked.conflict:
        yield OneOf("tags", {tags.reason(reason) for reason in asked.conflict})
    if asked.known_exploited:
        yield OneOf("tags", [tags.KNOWN_EXPLOITED])
    elif asked.known_exploited is not None:
        raise UsageError("knownExploited can only be true; leave it out to get every linkset")


def _keys_of(purl: str) -> list[str]:
    return [lookup.key for lookup in parse_query(purl).lookups if lookup.role != "guess"]


def _cpe_tag(cpe: str) -> str:
    tag = tags.cpe(cpe)
    if not tag or "*" in tag.split(":"):
        raise UsageError(f"{cpe[:200]!r} is not a CPE with a vendor and a product, such as cpe:2.3:a:apache:log4j")
    return tag


def _by_ids(store: Store, asked: Search) -> Iterator[Condition]:
    for name in (asked.cve, asked.ghsa, asked.advisory_id):
        if name is not None:
            yield OneOf("key", [key for key, _ in leads_to(store, fold(name.strip()))])


def _by_bounds(asked: Search) -> Iterator[Condition]:
    if asked.severity_min is not None:
        yield Compare("severity", ">=", asked.severity_min)
    if asked.severity_max is not None:
        yield Compare("severity", "<=", asked.severity_max)
    for column, since in (("published_at", asked.published_since), ("modified_at", asked.modified_since)):
        if since is not None:
            try:
                yield Compare(column, ">=", parse_time(since))
            except ValueError:
                raise UsageError(f"{since[:100]!r} is not an ISO 8601 time, such as 2025-11-20T00:00:00Z") from None
