"""Tells whether an edit changed what a record says, or only how the record spells it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Affected, Observation, Statements
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.packages.ranges.statements import timeline_of
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of, sort_key

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\S+")

# The CVE that a statement is limited to, the package's key or the product's name, and the distribution's release.
Subject = tuple[str | None, str, str]


def subject_of(cve: str | None, entry: Affected) -> Subject:
    return cve, entry.key or entry.package or next(iter(entry.cpes), ""), entry.release


def changed_subjects(old: Observation, new: Observation) -> set[Subject]:
    """Returns the packages and products of which the two copies call different versions affected.

    For example, listing version 1.5 beside the range from 1.0 to 2.0 changes nothing, but listing version 2.5 does.
    """
    had, has = _by_subject(old), _by_subject(new)
    return {
        subject
        for subject in had.keys() | has.keys()
        if subject not in had
        or subject not in has
        or (had[subject] != has[subject] and _verdicts(had[subject]) != _verdicts(has[subject]))
    }


def parts_of(observation: Observation) -> list[tuple[str | None, Statements]]:
    return [(None, observation.general), *observation.by_cve.items()]


def _by_subject(observation: Observation) -> dict[Subject, list[Affected]]:
    groups = defaultdict(list)
    for cve, part in parts_of(observation):
        for entry in part.affected:
            groups[subject_of(cve, entry)].append(entry)
    return groups


def _verdicts(entries: Sequence[Affected]) -> object:
    """Returns a value that is equal for two lists of entries only if they give every version the same verdict."""
    if not (key := entries[0].key):
        # A product has no known order of versions, so its statements are compared as they are written.
        return {(entry.intervals, frozenset(entry.versions), entry.status, entry.default_status) for entry in entries}
    scheme = scheme_of(key)
    timeline = timeline_of(scheme, entries)
    has_doubts = any(state.says == Says.UNKNOWN for state in timeline.states)
    # The timeline has no place for commits, or for versions that cannot be ordered.
    unplaced = {
        (interval.start, interval.end, interval.includes_end, interval.text, entry.ranges[interval.range_number].repo)
        for entry in entries
        for interval in entry.intervals
        if has_doubts or interval.order == "commit"
    }
    unordered = {version for entry in entries for version in entry.versions if sort_key(scheme, version) is None}
    return timeline.cuts, timeline.states, unplaced, unordered


def are_same_values(field: str, before: Iterable[str], after: Iterable[str]) -> bool:
    """Tells whether a field's old values and its new values differ only in spelling."""
    return {_plain(field, value) for value in before} == {_plain(field, value) for value in after}


def _plain(field: str, value: str) -> object:
    if field in ("aliases", "upstream", "related"):
        return fold(value)
    if field == "references":
        return value.rstrip("/")
    if field == "cvss":
        return frozenset(value.split("/"))
    if _TIME.fullmatch(value):
        with suppress(ValueError):
            return parse_time(value)
    return " ".join(value.split())


def unordered(value: Any) -> Any:
    """Returns a JSON value without what carries no meaning: empty values, repeats, and the order of lists."""
    if isinstance(value, dict):
        return {name: inner for name, given in value.items() if (inner := unordered(given)) is not None} or None
    if isinstance(value, list):
        return sorted({canonical_json(inner).decode() for inner in map(unordered, value) if inner is not None}) or None
    return value
