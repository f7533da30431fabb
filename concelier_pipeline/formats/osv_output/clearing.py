"""Takes spans of versions out of an entry of OSV's `affected`."""

from collections.abc import Sequence

from concelier_pipeline.formats.osv_output.entries import affected_ranges
from concelier_pipeline.formats.ranges.osv import osv_intervals
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.observation import Range
from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.packages.ranges.interval_spans import span_of
from concelier_pipeline.packages.ranges.timeline import AFFECTED, UNAFFECTED, Span, Timeline
from concelier_pipeline.packages.ranges.version_spans import cuts_of, has_version


def without_versions(entry: Json, scheme: str, cleared: Sequence[VersionSpan]) -> Json | None:
    """Returns the entry without these versions, or None if it then calls no version affected."""
    listed = entry.get("versions", ())
    versions = [version for version in listed if not any(has_version(scheme, span, version) for span in cleared)]
    ranges = []
    for stated in entry.get("ranges", ()):
        rest = _remainder(stated, scheme, cleared)
        ranges += [stated] if rest is None else [stated | {"events": part["events"]} for part in rest.get("ranges", ())]
        versions += [version for version in (rest or {}).get("versions", ()) if version not in versions]
    if not versions and all(stated["type"] == "GIT" for stated in ranges):
        return None
    others = {name: value for name, value in entry.items() if name not in ("ranges", "versions")}
    return others | {name: value for name, value in (("ranges", ranges), ("versions", versions)) if value}


def _remainder(stated: Json, scheme: str, cleared: Sequence[VersionSpan]) -> Json | None:
    """Returns the ranges and single versions that are left of a range, or None if the range stays as it is.

    A range that cannot be evaluated stays, as does one that has none of the cleared versions.
    """
    intervals = osv_intervals(scheme, Range(type=stated["type"], events=tuple(stated["events"])), None)
    spans = [span for interval in intervals if (span := span_of(scheme, interval, AFFECTED))]
    if any(span.state != AFFECTED for span in spans):
        return None
    left = Timeline([*(Span(*cuts_of(scheme, span), UNAFFECTED) for span in cleared), *spans]).spans()
    if [span for span in left if span.state == AFFECTED] == [s for s in Timeline(spans).spans() if s.state == AFFECTED]:
        return None
    ends = [(part.start, part.end) for part in intervals] + [(part.start, part.end) for part in cleared]
    return affected_ranges(scheme, left, [bound for pair in ends for bound in pair if bound])
