"""What one observation's entries for one package and release say, whatever their format."""

from collections.abc import Iterable, Iterator, Sequence

from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.packages.cve_ranges import cve_spans
from concelier_pipeline.packages.osv_ranges import osv_spans
from concelier_pipeline.packages.text_ranges import constraints, text_spans
from concelier_pipeline.packages.timeline import (
    AFFECTED,
    AT,
    SILENT,
    UNAFFECTED,
    Span,
    Timeline,
    VersionState,
    everywhere,
    first_holding,
    only,
    strongest,
    unknown,
)
from concelier_pipeline.packages.versions import SortKey, sort_key

STATES = {
    "affected": AFFECTED,
    "fixed": UNAFFECTED,
    "unaffected": UNAFFECTED,
    "unknown": unknown("the source is still investigating"),
}
_DAMAGED = unknown("part of the source's statement could not be read")
_BY_COMMIT = unknown("the range is given by git commits alone")
_NO_VERSIONS = unknown("the source names the package but no versions")


def by_package(entries: Iterable[Affected]) -> dict[tuple[str, str], list[Affected]]:
    """By key and release. Products that are no package are left out."""
    groups: dict[tuple[str, str], list[Affected]] = {}
    for entry in entries:
        if entry.key:
            groups.setdefault((entry.key, entry.release), []).append(entry)
    return groups


class EntryVersions:
    """One entry. To ask it about a version costs far less than to lay out its timeline."""

    __slots__ = ("_listed", "_scheme", "_spans", "_state", "_versions")

    def __init__(self, scheme: str, entry: Affected, has_version_range: bool) -> None:
        self._scheme, self._versions, self._state = scheme, entry.versions, STATES[entry.status]
        self._spans = _spans(scheme, entry, has_version_range)
        self._listed: list[SortKey] | None = None

    def at(self, version: SortKey, side: int) -> VersionState:
        state = first_holding(self._spans, (version, side))
        is_listed = self._versions and state != self._state and side == AT and version in self._listed_keys()
        return self._state if is_listed else state

    def timeline(self) -> Timeline:
        ranges = Timeline(self._spans)
        # Most lists only spell the ranges out, and sorting them would be the greater part of the work.
        listed = [only(key, self._state) for key in self._listed_keys() if ranges.at(key) != self._state]
        return Timeline(listed + self._spans) if listed else ranges

    def _listed_keys(self) -> list[SortKey]:
        if self._listed is None:
            self._listed = [key for text in self._versions if (key := sort_key(self._scheme, text)) is not None]
        return self._listed


def read_entries(scheme: str, entries: Sequence[Affected]) -> list[EntryVersions]:
    # Beside a range of versions, a range of commits only says the same in other terms.
    has_version_range = any(not _by_commit(each) for entry in entries for each in entry.ranges)
    return [EntryVersions(scheme, entry, has_version_range) for entry in entries]


def timeline_of(scheme: str, entries: Sequence[Affected]) -> Timeline:
    return merged([entry.timeline() for entry in read_entries(scheme, entries)])


def merged(lines: Sequence[Timeline]) -> Timeline:
    return lines[0] if len(lines) == 1 else strongest(span for line in lines for span in line.spans())


def _by_commit(version_range: Range) -> bool:
    return version_range.type == "GIT"


def _default(entry: Affected) -> VersionState:
    if entry.default_status != "unknown":
        return STATES[entry.default_status]
    # OSV lists all that is affected, so there the rest is open only where the reader had to drop something.
    is_osv = entry.ecosystem or any(each.type not in ("CVE5", "CSAF") for each in entry.ranges)
    return _DAMAGED if is_osv else SILENT


def _spans(scheme: str, entry: Affected, has_version_range: bool) -> list[Span]:
    """All but the listed versions, which come before these."""
    state, default = STATES[entry.status], _default(entry)
    if not entry.versions and not entry.ranges:
        if entry.default_status != "unknown":
            return [everywhere(default)]
        return [everywhere(UNAFFECTED if entry.status == "unaffected" else _NO_VERSIONS)]
    spans = []
    for each in entry.ranges:
        if each.type in ("SEMVER", "ECOSYSTEM"):
            spans += osv_spans(scheme, each, state, entry.last_known_affected)
        elif each.type == "CSAF":
            spans += [span for item in each.events for span in text_spans(scheme, item.get("range", ""), state)]
        elif each.type not in ("CVE5", "GIT"):
            spans.append(everywhere(unknown(f"a range of type {each.type[:80]!r} cannot be evaluated")))
        elif _by_commit(each) and not has_version_range:
            spans.append(everywhere(_BY_COMMIT))
    # What can be evaluated comes before what cannot.
    spans.sort(key=lambda span: span.state != state)
    if cve_ranges := [each for each in entry.ranges if each.type == "CVE5"]:
        spans += cve_spans(scheme, cve_ranges)
    return [*spans, everywhere(default)]


def named_versions(entries: Iterable[Affected]) -> Iterator[tuple[str, str]]:
    """Each version that the entries name, after its role: `fixed`, `listed` or `bound`."""
    for entry in entries:
        role = "fixed" if entry.status == "fixed" else "listed"
        yield from ((role, version) for version in entry.versions)
        for each in entry.ranges:
            if each.type == "CVE5":
                yield from _cve_versions(each)
            elif each.type == "CSAF":
                yield from (("bound", text) for item in each.events for _, text in constraints(item.get("range", "")))
            elif not _by_commit(each):
                for event in each.events:
                    yield from (("fixed" if kind == "fixed" else "bound", text) for kind, text in event.items())


def _cve_versions(cve_range: Range) -> Iterator[tuple[str, str]]:
    for item in cve_range.events:
        if item.get("versionType") == "git":
            return
        # A fix ends an affected range, or is where an unaffected stretch begins.
        fixes = {"affected": "lessThan", "unaffected": "at" if "at" in item else "version"}.get(item.get("status", ""))
        for field in ("version", "lessThan", "lessThanOrEqual", "at"):
            if (text := item.get(field, "").strip()) not in ("", "0") and "*" not in text:
                yield "fixed" if field == fixes else "bound", text
