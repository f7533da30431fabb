"""Tells how one copy of a record differs from the copy before it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import to_builtins

from concelier_pipeline.model.canonical import JSON_DECODER, canonical_json
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import Affected, Observation, Range, Statements
from concelier_pipeline.model.shapes import is_time, shown_fields
from concelier_pipeline.queries.history.entries import EditKind
from concelier_pipeline.queries.history.meaning import (
    Subject,
    are_same_values,
    changed_subjects,
    parts_of,
    subject_of,
    unordered,
)
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.stored_records import upstream_records
from concelier_pipeline.store.protocol import Store

NO_VERSIONS = "no versions given"

_SHOWN = shown_fields(Observation)
# Maps each derived field to the upstream keys that it is read from. A history lists changes in the order of this
# mapping, and lists each change once: if `title` has changed, the change of `$.summary` is not listed as well.
_READ_FROM = {
    **{field.json_name: set(field.read_from) for field in _SHOWN if not is_time(field.type)},
    "upstream": {"upstream"},
    "related": {"related"},
    "severity": {"severity", "baseSeverity", "aggregate_severity", "severities"},
    "cvss": {"severity", "cvss", "severities", "scores", "cvssData", "cvssV2_0", "cvssV3_0", "cvssV3_1", "cvssV4_0"},
    "affected": {
        *("affected", "configurations", "product_tree", "product_status", "product_ids", "products"),
        *("custom_ranges", "last_known_affected_version_range"),
    },
    "versions": {"versions", "product_tree", "product_status", "product_ids", "products"},
    "cpes": {"cpes", "cpe", "configurations"},
    "references": {"references"},
    "referenceTypes": {"references"},
    "cwes": {"cwe", "cwes", "cwe_ids", "CWE", "problemTypes", "weaknesses"},
    "ssvc": {"options", "timestamp", "ssvcV203"},
    "kev": {"dueDate", "knownRansomwareCampaignUse", "cisaExploitAdd", "cisaActionDue"},
    **{field.json_name: set(field.read_from) for field in _SHOWN if is_time(field.type)},
}
_DATES = {field.json_name for field in _SHOWN if is_time(field.type)}
_SCHEMA_VERSIONS = ("$.schema_version", "$.dataVersion", "$.document.csaf_version")
_EXTENSION = re.compile(r"\.(?:database|ecosystem)_specific\.")
# OSV's early shape has `package` and `affects` in place of `affected`.
_OSV_PACKAGES = re.compile(r"^\$\.(?:affects|package)\b")
# The readers use all that these paths hold, or else they warn. So an edit to them is a reformatting if it changes no
# derived field and no warning.
_WHOLLY_READ = re.compile(r"\$(\.affected\[]|\.affects)?\.(package|ranges|versions|severity)\b(?!.*_specific).*")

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
    kind: EditKind = "other"
    # The package's purl or the product's name, if the field is about one.
    package: str | None = None


def record_versions(store: Store, ids: Collection[str]) -> dict[str, RecordVersion]:
    observations, upstream = load_observations(store, ids), upstream_records(store, ids)
    return {copy: RecordVersion(observations[copy], upstream[copy]) for copy in ids}


def differences(old: RecordVersion, new: RecordVersion, key: str = "") -> list[Difference]:
    """Returns the differences between two copies. If `key` is a CVE, what the record says of other CVEs is left out."""
    cve = key if is_cve(key) else None
    edit = _Edit(old.observation, new.observation, cve)
    derived = list(_without_types_of_new_links(_compare(*edit.facts)))
    derived.sort(key=lambda difference: list(_READ_FROM).index(difference.field))
    listed_keys = {name for difference in derived for name in _READ_FROM[difference.field]}
    documents = _changed_parts(JSON_DECODER.decode(old.upstream), JSON_DECODER.decode(new.upstream))
    had, has = (list(_upstream(document, "$", cve)) if document else [] for document in documents)
    by_path = _compare(had, has)
    others = [difference for difference in by_path if listed_keys.isdisjoint(_keys_in(difference.field))]
    if derived or others:
        return [*map(edit.of_derived_field, derived), *(edit.of_path(other, by_path) for other in others)]
    only_rearranged = unordered(documents[0]) == unordered(documents[1])
    return [
        edit.of_rearranged_path(difference, only_rearranged) for difference in _compare(_in_order(had), _in_order(has))
    ]


def _changed_parts(old: dict[str, Any], new: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns both records without the top-level values that they share. Most edits leave the largest values alone."""
    # JSON text is compared, because Python holds that 1 equals True.
    same = {name for name in old.keys() & new.keys() if canonical_json(old[name]) == canonical_json(new[name])}
    return [{name: value for name, value in record.items() if name not in same} for record in (old, new)]


def _keys_in(path: str) -> list[str]:
    """Returns the keys in a path that a derived field may be read from."""
    if len(extension := _EXTENSION.split(path, maxsplit=1)) > 1:
        # A database's own data may be inside `affected`, but is no part of the ranges.
        return extension[1].replace("[]", "").split(".")[:1]
    return _OSV_PACKAGES.sub("affected", path).replace("[]", "").split(".")


class _Edit:
    """Gives each difference between two copies its kind."""

    def __init__(self, old: Observation, new: Observation, cve: str | None) -> None:
        self._copies, self._cve = (old, new), cve
        self.facts = [list(_derived(copy, cve)) for copy in self._copies]

    @cached_property
    def _changed_subjects(self) -> set[Subject]:
        return {
            subject for subject in changed_subjects(*self._copies) if not self._cve or subject[0] in (None, self._cve)
        }

    @cached_property
    def _entries(self) -> dict[str | None, list[tuple[Subject, Affected]]]:
        """Returns the entries of both copies, by what their differences are `about`."""
        found = defaultdict(list)
        for cve, part in (item for copy in self._copies for item in parts_of(copy)):
            if not self._cve or cve in (None, self._cve):
                for entry in part.affected:
                    found[_about(None if self._cve else cve, entry)].append((subject_of(cve, entry), entry))
        return found

    @cached_property
    def _has_same_readings(self) -> bool:
        """Tells whether both copies have the same warnings, and give each package the same ratings."""
        old, new = (
            (
                set(copy.warnings),
                {(entry.key, entry.release, rating) for entry in copy.general.affected for rating in entry.severities},
            )
            for copy in self._copies
        )
        return old == new

    @cached_property
    def _values(self) -> list[dict[tuple[str, str | None], list[str]]]:
        """Returns all the values of each copy, by field and by what the field is about."""
        sides: list[dict[tuple[str, str | None], list[str]]] = [defaultdict(list), defaultdict(list)]
        for values, facts in zip(sides, self.facts, strict=True):
            for field, about, value in facts:
                if value is not None:
                    values[field, about].append(value)
        return sides

    def of_derived_field(self, difference: Difference) -> Difference:
        field, about, *_ = difference
        if field in _DATES:
            return difference._replace(kind="date")
        entries = self._entries[about] if field in ("affected", "versions", "cpes") else []
        if field in ("affected", "versions"):
            is_same = self._changed_subjects.isdisjoint(subject for subject, _ in entries)
        else:
            is_same = are_same_values(field, *(values[field, about] for values in self._values))
        package = _name_of(entries[0][1]) if entries else None
        return difference._replace(kind="reformatting" if is_same else "meaning", package=package)

    def of_path(self, difference: Difference, by_path: list[Difference]) -> Difference:
        path, _, before, after, *_ = difference
        if self._changes_verdicts(path):
            return difference._replace(kind="meaning")
        # A value has moved if it is gone from one path, and new at another path that ends in the same key.
        namesakes = [other for other in by_path if _last_key(other.field) == _last_key(path)]
        has_moved = {value for other in namesakes for value in other.after}.issuperset(before) and {
            value for other in namesakes for value in other.before
        }.issuperset(after)
        is_same = (
            has_moved
            or path in _SCHEMA_VERSIONS
            or (_WHOLLY_READ.fullmatch(path) is not None and self._has_same_readings)
            or are_same_values(path, before, after)
        )
        return difference._replace(kind="reformatting" if is_same else "other")

    def of_rearranged_path(self, difference: Difference, only_rearranged: bool) -> Difference:
        if self._changes_verdicts(difference.field):
            return difference._replace(kind="meaning")
        return difference._replace(kind="reformatting" if only_rearranged else "other")

    def _changes_verdicts(self, path: str) -> bool:
        """Tells whether the path is among those of the affected versions, in an edit that changed those versions."""
        keys = _keys_in(path)
        if "configurations" in keys:
            old, new = ({canonical_json(item) for item in copy.everything().configurations} for copy in self._copies)
            return old != new
        return not _READ_FROM["affected"].isdisjoint(keys) and bool(self._changed_subjects)


def _last_key(path: str) -> str:
    return path.rpartition(".")[2].removesuffix("[]")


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
        about = _about(cve, entry)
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


def _about(cve: str | None, entry: Affected) -> str | None:
    return _words(cve, _name_of(entry), entry.release)


def _name_of(entry: Affected) -> str | None:
    return entry.purl or entry.package or next(iter(entry.cpes), None)


def _spans(entry: Affected) -> Iterator[str]:
    yield from map(_span, entry.ranges)
    if entry.last_known_affected:
        yield f"last known affected {entry.last_known_affected}"
    if entry.default_status == "affected":
        yield "affected by default"
    elif not (entry.ranges or entry.versions):
        yield NO_VERSIONS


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
