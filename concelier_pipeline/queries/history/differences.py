"""Tells how one copy of a record differs from the copy before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import to_builtins

from concelier_pipeline.model.canonical import JSON_DECODER, canonical_json
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import Affected, Observation, Range, Statements
from concelier_pipeline.model.shapes import is_time, shown_fields

_SHOWN = shown_fields(Observation)
# Maps each derived field to the upstream keys that it is read from. A history lists changes in the order of this
# mapping, and lists each change once: if `title` has changed, the change of `$.summary` is not listed as well.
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

# A fact is a field's name, the package, scorer or CVE that the field is about, and one of the field's values.
Fact = tuple[str, str | None, str | None]


class RecordVersion(NamedTuple):
    observation: Observation
    upstream: bytes


class Difference(NamedTuple):
    field: str
    about: str | None
    # The values that were removed, and the values that were added.
    before: tuple[str, ...]
    after: tuple[str, ...]


def differences(old: RecordVersion, new: RecordVersion, key: str) -> list[Difference]:
    """Returns the differences between two copies. If `key` is a CVE, what the record says of other CVEs is left out."""
    cve = key if is_cve(key) else None
    derived = _compare(*(_derived(copy.observation, cve) for copy in (old, new)))
    derived = list(_without_types_of_new_links(derived))
    derived.sort(key=lambda difference: list(_READ_FROM).index(difference.field))
    listed_keys = {name for difference in derived for name in _READ_FROM[difference.field]}
    had, has = (list(_upstream(JSON_DECODER.decode(copy.upstream), "$", cve)) for copy in (old, new))
    others = [
        difference
        for difference in _compare(had, has)
        if listed_keys.isdisjoint(difference.field.replace("[]", "").split("."))
    ]
    return derived + others or _compare(_in_order(had), _in_order(has))


def _without_types_of_new_links(found: list[Difference]) -> Iterator[Difference]:
    """Drops the change of a link's type if the link itself was added or removed, so that the link is listed once."""
    moved = {
        _words(difference.about, url)
        for difference in found
        if difference.field == "references"
        for url in (*difference.before, *difference.after)
    }
    return (difference for difference in found if difference.field != "referenceTypes" or difference.about not in moved)


def _in_order(facts: list[Fact]) -> Iterator[Fact]:
    """Joins each path's values in order. That reveals an edit which only moved, repeated or emptied values."""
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
        Difference(
            field,
            about,
            tuple(value for value in had if value not in has),
            tuple(value for value in has if value not in had),
        )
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
    for severity in part.severities:
        about = _words(cve, severity.scorer)
        yield "severity", about, severity.label
        if severity.score is not None:
            yield "cvss", about, f"{severity.score:.1f} {severity.vector or f'CVSS:{severity.system[-1]}'}"
    for entry in part.affected:
        about = _words(cve, entry.purl or entry.package or next(iter(entry.cpes), None), entry.release)
        yield from (("affected", about, _words(span, _status(entry))) for span in _spans(entry))
        yield from (("versions", about, _words(version, _status(entry))) for version in entry.versions)
        yield from (("cpes", about, cpe) for cpe in entry.cpes)
    yield from (("references", cve, url) for url in part.references)
    for link in part.links:
        yield from (("referenceTypes", _words(cve, link.url), kind) for kind in link.types)
    yield from (("cwes", _words(cve, weakness.author), weakness.cwe) for weakness in part.weaknesses)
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
    """Yields each scalar value of an upstream record with its path, such as `$.credits[].name`."""
    if value in (None, [], {}):
        yield path, None, None
    elif isinstance(value, dict):
        # A CSAF document lists several vulnerabilities. Those of other CVEs are skipped.
        if cve and path == "$.vulnerabilities[]" and fold(str(value.get("cve", cve))) != cve:
            return
        for name, inner in value.items():
            yield from _upstream(inner, f"{path}.{name}", cve)
    elif isinstance(value, list):
        for inner in value:
            yield from _upstream(inner, f"{path}[]", cve)
    else:
        yield path, None, value if isinstance(value, str) else canonical_json(value).decode()
