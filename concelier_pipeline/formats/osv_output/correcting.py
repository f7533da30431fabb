"""Puts a correction's versions in place of a source's own, in the `affected` list of an OSV record."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from concelier_pipeline.formats.osv_output import shape
from concelier_pipeline.formats.osv_output.entries import affected_ranges
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.identity.package import identify
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.corrections import covers_release
from concelier_pipeline.packages.ranges.statements import spelled_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of

Item = TypeVar("Item")

# GitHub and Go state more bounds under these keys, which would contradict the corrected ranges.
_OTHER_BOUNDS = {"database_specific": "last_known_affected_version_range", "ecosystem_specific": "custom_ranges"}


def is_about(entry: object, package_key: str, release: str) -> bool:
    """Tells whether an entry is about this package, in no other release than this one."""
    stated = entry.get("package") if isinstance(entry, dict) else None
    names = [stated.get(key) for key in ("ecosystem", "name", "purl")] if isinstance(stated, dict) else []
    package = identify(*(name if isinstance(name, str) else None for name in names)) if names else None
    return bool(package and package.key == package_key and covers_release(release, package.release.partition(":")[0]))


def with_corrected_entries(affected: list[Json], corrected: Sequence[Affected]) -> list[Json]:
    """Returns the list with the entries of one package and release corrected. The other entries are untouched."""
    key, release = corrected[0].key or "", corrected[0].release
    # A distribution may list one release under several ecosystems, such as `Ubuntu:Pro:22.04:LTS`.
    positions = defaultdict(list)
    for position, entry in enumerate(affected):
        if is_about(entry, key, release):
            positions[str(entry["package"].get("ecosystem"))].append(position)
    replaced: dict[int, list[Json]] = {position: [] for group in positions.values() for position in group}
    for group in positions.values():
        replaced[group[0]] = _corrected([affected[position] for position in group], corrected)
    return [entry for position, stated in enumerate(affected) for entry in replaced.get(position, [stated])]


def _corrected(stated: list[Json], corrected: Sequence[Affected]) -> list[Json]:
    """Returns the entries that replace the source's entries.

    They keep the source's layout, so that the change is small.
    """
    scheme = scheme_of(corrected[0].key or "")
    ranges = [span for entry in stated for span in _list_of(entry, "ranges", dict)]
    of_versions = [span for span in ranges if span.get("type") != "GIT"]
    # A bound that stays keeps the source's spelling, such as `3.0` where the curator wrote `3`.
    events = (event for span in of_versions for event in _list_of(span, "events", dict))
    spellings = [bound for event in events for bound in event.values() if isinstance(bound, str) and bound != "0"]
    wanted = affected_ranges(scheme, timeline_of(scheme, corrected).spans(), [*spellings, *spelled_versions(corrected)])
    if not wanted:
        return []
    is_semver = scheme in ("semver", "golang") and any(span.get("type") == "SEMVER" for span in of_versions)
    spans = [span | {"type": "SEMVER"} if is_semver else span for span in wanted.get("ranges", ())]
    statement = AffectedVersions(scheme, corrected)
    listed = (version for entry in stated for version in _list_of(entry, "versions", str))
    versions = [version for version in listed if statement.says(version).says == Says.AFFECTED]
    versions = list(dict.fromkeys([*versions, *wanted.get("versions", ())]))
    # GitHub gives each range an entry of its own. PyPA and Go put all their events in one range.
    if len(stated) > 1 and len(of_versions) == len(ranges) and not versions:
        return [_entry(_template(stated, span), [span], []) for span in spans]
    joined = [span | {"events": [event for part in spans for event in part["events"]]} for span in spans[:1]]
    # One range may not have both `fixed` and `last_affected`.
    spans = joined if shape.fits(joined, list[shape.OsvRange]) else spans
    return [_entry(stated[0], [*(span for span in ranges if span.get("type") == "GIT"), *spans], versions)]


def _list_of(entry: Json, key: str, kind: type[Item]) -> list[Item]:
    items = entry.get(key)
    return [item for item in items if isinstance(item, kind)] if isinstance(items, list) else []


def _template(stated: list[Json], span: Json) -> Json:
    """Returns the stated entry that has one of the range's bounds, and so is probably about the same branch."""

    def shares_a_bound(entry: Json) -> bool:
        events = (event for own in _list_of(entry, "ranges", dict) for event in _list_of(own, "events", dict))
        return any(event in span["events"] for event in events)

    return next(filter(shares_a_bound, stated), stated[0])


def _entry(template: Json, ranges: list[Json], versions: list[str]) -> Json:
    entry = {key: value for key, value in template.items() if key not in ("ranges", "versions") or value == []}
    for key, bounds in _OTHER_BOUNDS.items():
        if isinstance(extras := entry.get(key), dict) and bounds in extras:
            entry[key] = {name: value for name, value in extras.items() if name != bounds}
            if not entry[key]:
                del entry[key]
    return entry | {key: value for key, value in (("ranges", ranges), ("versions", versions)) if value}
