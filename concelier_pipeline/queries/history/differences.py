"""How one copy of a record differs from the one before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import to_builtins

from concelier_pipeline.model.canonical import JSON_DECODER, canonical_json
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import Affected, Observation, Range, Statements
from concelier_pipeline.model.shapes import is_time, shown_fields

_SHOWN = shown_fields(Observation)
# By the name of a field that we derive, the upstream keys that it is read from, in the order in which a history tells
# changes. If `title` has changed, the change of `$.summary` is not told as well.
_READ_FROM = {
    **{field.json_name: set(field.read_from) for field in _SHOWN if not is_time(field.type)},
    "upstream": {"upstream"},
    "related": {"related"},
    "severity": {"severity", "baseSeverity", "aggregate_severity", "severities"},
    "cvss": {"severity", "severities", "scores", "cvssData", "cvssV2_0", "cvssV3_0", "cvssV3_1", "cvssV4_0"},
    "affected": {"affected", "configurations", "product_tree", "product_status", "product_ids", "products"},
    "versions": {"versions", "product_tree", "product_status", "product_ids", "products"},
    "cpes": {"cpes", "cpe", "configurations"},
    "references": {"references"},
    "referenceTypes": {"references"},
    "cwes": {"cwe", "cwes", "cwe_ids", "CWE", "problemTypes", "weaknesses"},
    "ssvc": {"options", "timestamp", "ssvcV203"},
    "kev": {"dueDate", "knownRansomwareCampaignUse", "cisaExploitAdd", "cisaActionDue"},
    **{field.json_name: set(field.read_from) for field in _SHOWN if is_time(field.type)},
}

# A field, what it is about, and one of its values.
Fact = tuple[str, str | None, str | None]


class RecordVersion(NamedTuple):
    observation: Observation
    upstream: bytes


class Difference(NamedTuple):
    field: str
    about: str | None
    # The values that went, and those that came.
    before: tuple[str, ...]
    after: tuple[str, ...]


def differences(old: RecordVersion, new: RecordVersion, key: str) -> list[Difference]:
    """Under a CVE, what a record says of other CVEs is left out."""
    cve = key if is_cve(key) else None
    derived = _compare(*(_derived(copy.observation, cve) for copy in (old, new)))
    derived = list(_without_types_of_new_links(derived))
    derived.sort(key=lambda one: list(_READ_FROM).index(one.field))
    told = {name for one in derived for name in _READ_FROM[one.field]}
    had, has = (list(_upstream(JSON_DECODER.decode(copy.upstream), "$", cve)) for copy in (old, new))
    others = [one for one in _compare(had, has) if told.isdisjoint(one.field.replace("[]", "").split("."))]
    return derived + others or _compare(_in_order(had), _in_order(has))


def _without_types_of_new_links(found: list[Difference]) -> Iterator[Difference]:
    """A link that came or went is told once, and not again for its type."""
    moved = {_words(one.about, url) for one in found if one.field == "references" for url in (*one.before, *one.after)}
    return (one for one in found if one.field != "referenceTypes" or one.about not in moved)


def _in_order(facts: list[Fact]) -> Iterator[Fact]:
    """Joins each path's values in order. That shows an edit which only moved, repeated or emptied values."""
    values = defaultdict(list)
    for path, _, value in facts:
        values[path].append("(empty)" if value is None else value)
    return ((path, None, ", ".join(at_path)) for path, at_path in values.items())


def _compare(old: Iterable[Fact], new: Iterable[Fact]) -> list[Difference]:
    sides: dict[tuple[str, str | None], tuple[dict[str, None], ...]] = defaultdict(lambda: ({}, {}))
    for side, facts in enumerate((old, new)):
        for field, about, value in facts:
            if value is not None:
                sides[field, about][side][value] = None
    return [
        Difference(field, about, tuple(v for v in had if v not in has), tuple(v for v in has if v not in had))
        for (field, about), (had, has) in sides.items()
        if had.keys() != has.keys()
    ]


def _derived(observation: Observation, cve: str | None) -> Iterator[Fact]:
    values = {field.json_name: getattr(observation, field.name) for field in _SHOWN}
    for name, value in (values | {"upstream": observation.upstream, "related": observation.related}).items():
        items = value if isinstance(value, tuple) else (value,)
        yield from ((name, None, None if item is None else str(item)) for item in items)
    yield from _statements(observation.general, None)
    for part_cve, part in observation.by_cve.items():
        if cve in (None, part_cve):
            yield from _statements(part, None if cve else part_cve)


def _statements(part: Statements, cve: str | None) -> Iterator[Fact]:
    for one in part.severities:
        about = _words(cve, one.scorer)
        yield "severity", about, one.label
        if one.score is not None:
            yield "cvss", about, f"{one.score:.1f} {one.vector or f'CVSS:{one.system[-1]}'}"
    for entry in part.affected:
        about = _words(cve, entry.purl or entry.package or next(iter(entry.cpes), None), entry.release)
        yield from (("affected", about, _words(span, _status(entry))) for span in _spans(entry))
        yield from (("versions", about, _words(version, _status(entry))) for version in entry.versions)
        yield from (("cpes", about, cpe) for cpe in entry.cpes)
    yield from (("references", cve, url) for url in part.references)
    for link in part.links:
        yield from (("referenceTypes", _words(cve, link.url), kind) for kind in link.types)
    yield from (("cwes", _words(cve, one.author), one.cwe) for one in part.weaknesses)
    for sign in part.exploitation:
        values = {name: value for name, value in to_builtins(sign).items() if name not in ("system", "author")}
        yield from ((sign.system, _words(cve, sign.author), f"{name} {value}") for name, value in values.items())
    yield from (("title", cve, part.title), ("description", cve, part.description))


def _spans(entry: Affected) -> Iterator[str]:
    yield from map(_span, entry.ranges)
    if entry.last_known_affected:
        yield f"last known affected {entry.last_known_affected}"
    if entry.default_status == "affected":
        yield "affected by default"
    elif not (entry.ranges or entry.versions):
        yield "no versions given"


def _span(span: Range) -> str:
    bounds = ", ".join(f"{word} {value}" for event in span.events for word, value in event.items())
    return f"{bounds} in {span.repo}" if span.repo else bounds or "all versions"


def _status(entry: Affected) -> str | None:
    return None if entry.status == "affected" else f"({entry.status})"


def _words(*words: str | None) -> str | None:
    return " ".join(filter(None, words)) or None


def _upstream(value: Any, path: str, cve: str | None) -> Iterator[Fact]:
    """Each plain value under its path, such as `$.credits[].name`."""
    if value in (None, [], {}):
        yield path, None, None
    elif isinstance(value, dict):
        # One of a CSAF document's vulnerabilities.
        if cve and path == "$.vulnerabilities[]" and fold(str(value.get("cve", cve))) != cve:
            return
        for name, inner in value.items():
            yield from _upstream(inner, f"{path}.{name}", cve)
    elif isinstance(value, list):
        for inner in value:
            yield from _upstream(inner, f"{path}[]", cve)
    else:
        yield path, None, value if isinstance(value, str) else canonical_json(value).decode()
