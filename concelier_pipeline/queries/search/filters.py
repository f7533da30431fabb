"""Defines what a search may ask for, and turns that into conditions on linksets. Each filter and sort has an index."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel, to_snake

from concelier_pipeline.linking.words import words_in
from concelier_pipeline.model import tags
from concelier_pipeline.model.curation import checked_source_filter
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import MAX_ID_LENGTH, fold, is_advisory_id
from concelier_pipeline.model.linkset import REASONS, Kind, Reason
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.identity.cpes import ANY, parse_cpe
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.queries.conflict_states import ConflictStates, conflict_states
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.protocol import Compare, Condition, HasWords, NoneOf, OneOf

MAX_VALUES = 100
MAX_PAGE_SIZE = 200

Sort = Literal[
    "modifiedAt", "modifiedAt asc", "modifiedAt desc",
    "publishedAt", "publishedAt asc", "publishedAt desc",
    "severity", "severity asc", "severity desc",
    "source", "source asc", "source desc",
    "advisoryId", "advisoryId asc", "advisoryId desc",
    "consequence", "consequence asc", "consequence desc",
]  # fmt: skip
_Values = Annotated[list[str], Field(max_length=MAX_VALUES, fail_fast=True)]
_Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Score = Annotated[float, Field(ge=0, le=10)]


_REPEATABLE = ("purl", "cpe", "cwe", "conflict", "kind")
_PURL, _CPE = re.compile(r"pkg:[^/]+/.", re.IGNORECASE), re.compile(r"cpe:(2\.3:|/)", re.IGNORECASE)


class Search(BaseModel):
    """All the filters that are given must hold. Of several values for one filter, any will do."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, validate_by_name=True)

    q: str = Field(default="", description="Words of titles, descriptions, packages and ids. All must occur.")
    purl: _Values = []
    cwe: _Values = []
    cpe: _Values = []
    cve: _Id | None = None
    ghsa: _Id | None = None
    advisory_id: _Id | None = None
    source: str | None = None
    severity_min: _Score | None = None
    severity_max: _Score | None = None
    published_since: str | None = None
    modified_since: str | None = None
    conflict: Annotated[list[Literal[Reason, "any"]], Field(fail_fast=True)] = []
    kind: Annotated[list[Kind], Field(fail_fast=True)] = []
    decision: Literal["open", "decided", "reopened"] | None = None
    known_exploited: bool | None = None
    sort: Sort | None = Field(
        default=None, description="By default consequence for a search of conflicts, else modifiedAt."
    )
    page: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    page_size: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 50

    @property
    def reasons(self) -> Sequence[str]:
        """Returns the reasons of the conflicts that the search asks for."""
        return REASONS if "any" in self.conflict or (self.decision and not self.conflict) else self.conflict


def checked_search(**given: Any) -> Search:
    """Builds a search for the command or the Python API.

    A single value may be given in place of a list, and a `date` in place of its text.
    """
    for name, value in given.items():
        if isinstance(value, date):
            given[name] = value.isoformat()
        elif isinstance(value, str | int) and name in _REPEATABLE:
            given[name] = [str(value)]
    try:
        return Search(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        known = f"; the filters are: {', '.join(Search.model_fields)}" * (fault["type"] == "extra_forbidden")
        raise UsageError(f"{to_snake(str(fault['loc'][0]))}: {fault['msg']}{known}") from None


def search_of_pairs(pairs: Iterable[tuple[str, str]]) -> Search:
    """Builds a search from the names and values of a form or a command line. A form's empty fields are ignored."""
    given: dict[str, Any] = {}
    for spelling, value in ((spelling, value.strip()) for spelling, value in pairs if value.strip()):
        name = to_snake(spelling)
        if name in given and name not in _REPEATABLE:
            raise UsageError(f"{shortened(spelling)} is given twice, and takes one value")
        given[name] = [*given.get(name, ()), value] if name in _REPEATABLE else value
    return checked_search(**given)


def conditions(catalog: Catalog, asked: Search) -> list[Condition]:
    states = list(conflict_states(catalog)) if asked.decision else []
    if asked.decision == "reopened" and not asked.conflict:
        # A reopened correction needs another look even where the sources agree with each other.
        reopened = [state.key for state in states if state.reopened or state.has_reopened_correction]
        return [*conditions(catalog, asked.model_copy(update={"decision": None})), OneOf("key", reopened)]
    return [
        *_by_text(catalog, asked.q.strip()),
        *_by_tags(asked),
        *_by_ids(catalog, asked),
        *_by_bounds(asked),
        *_by_decision(states, asked.decision, asked.reasons),
    ]


def conditions_by_reason(catalog: Catalog, asked: Search) -> Iterator[list[Condition]]:
    """Yields, for each reason that the search asks for, the conditions of the same search for that reason alone."""
    others = conditions(catalog, asked.model_copy(update={"conflict": [], "decision": None}))
    states = list(conflict_states(catalog)) if asked.decision else []
    for reason in dict.fromkeys(asked.reasons):
        yield [*others, OneOf("tags", [tags.reason(reason)]), *_by_decision(states, asked.decision, [reason])]


def _by_tags(asked: Search) -> Iterator[Condition]:
    if asked.purl:
        yield OneOf("tags", {tags.package(key) for purl in asked.purl for key in _keys_of(purl)})
    if asked.cpe:
        yield OneOf("tags", {_cpe_tag(cpe) for cpe in asked.cpe})
    if asked.source is not None:
        yield OneOf("tags", [tags.source(checked_source_filter(asked.source))])
    if asked.reasons:
        yield OneOf("tags", set(map(tags.reason, asked.reasons)))
    if asked.cwe:
        yield OneOf("tags", set(map(_cwe_tag, asked.cwe)))
    if asked.kind:
        yield OneOf("tags", set(map(tags.linkset_kind, asked.kind)))
    if asked.known_exploited:
        yield OneOf("tags", [tags.KNOWN_EXPLOITED])
    elif asked.known_exploited is not None:
        raise UsageError("knownExploited can only be true; leave it out to get every linkset")


def _keys_of(purl: str) -> list[str]:
    return [lookup.key for lookup in parse_query(purl).lookups if lookup.role != "guess"]


def _cpe_tag(cpe: str) -> str:
    if not (parsed := parse_cpe(cpe)) or ANY in (parsed.part, parsed.product):
        raise UsageError(
            f"{shortened(cpe, 200)!r} is not a CPE with a part and a product, such as cpe:2.3:a:apache:log4j"
        )
    return tags.cpe(parsed.key)


def _cwe_tag(name: str) -> str:
    if not (number := re.fullmatch(r"\s*(?:CWE[- ]?)?0*([0-9]{1,6})\s*", name, re.IGNORECASE)):
        raise UsageError(f"{shortened(name)!r} is not a CWE, such as CWE-79")
    return tags.cwe(f"CWE-{number[1]}")


def _by_text(catalog: Catalog, text: str) -> Iterator[Condition]:
    """Yields the conditions for free text. A purl or a CPE in the text finds the flaws of that package or product.

    A flaw's id finds that flaw alone, and not the flaws that mention the id.
    """
    others = []
    for word in text.split(maxsplit=MAX_VALUES):
        if _PURL.match(word):
            yield OneOf("tags", set(map(tags.package, _keys_of(word))))
        elif _CPE.match(word):
            yield OneOf("tags", [_cpe_tag(word)])
        else:
            others.append(word)
    text = " ".join(others)
    if is_advisory_id(text) and (found := catalog.leads_to(fold(text))):
        yield OneOf("key", [key for key, _ in found])
    elif text:
        yield HasWords(words) if (words := words_in(text)) else OneOf("key", [])


def _by_ids(catalog: Catalog, asked: Search) -> Iterator[Condition]:
    for name in (asked.cve, asked.ghsa, asked.advisory_id):
        if name is not None:
            yield OneOf("key", [key for key, _ in catalog.leads_to(fold(name.strip()))])


def _by_decision(states: list[ConflictStates], wanted: str | None, reasons: Collection[str]) -> Iterator[Condition]:
    """Yields the condition on the decisions about the conflicts that were asked for.

    A conflict is open unless decisions or corrections settle it.
    """
    if wanted == "decided":
        yield OneOf("key", [state.key for state in states if state.decided.intersection(reasons)])
    elif wanted == "reopened":
        yield OneOf("key", [state.key for state in states if state.reopened.intersection(reasons)])
    elif settled := [state.key for state in states if state.reasons.intersection(reasons) <= state.decided]:
        yield NoneOf("key", settled)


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
                raise UsageError(
                    f"{shortened(since)!r} is not an ISO 8601 time, such as 2025-11-20T00:00:00Z"
                ) from None
