"""Finds where two sources give opposite verdicts on a version that one of the sources names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from concelier_pipeline.linking.ranges.disputed_versions import disputed_versions
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.affected_versions import AffectedVersions
from concelier_pipeline.packages.ranges.statements import by_package, merged, timeline_of
from concelier_pipeline.packages.ranges.timeline import Says
from concelier_pipeline.packages.versions.schemes import scheme_of

# The number of disputed versions to try. A version is skipped only if its order is in doubt, which is rare, and each
# try evaluates every observation.
_MAX_TRIES = 8

# Entries, grouped by source and then by observation.
BySource = Mapping[str, Sequence[Sequence[Affected]]]


class Dispute(Struct, frozen=True):
    key: str
    # The package's purl, or its name if it has no purl.
    package: str
    release: str
    # One version on which the sources disagree.
    version: str
    affected: tuple[str, ...]
    unaffected: tuple[str, ...]

    def verdict_of(self, entries: Sequence[Affected]) -> str | None:
        """Returns the verdict of one record's entries on the disputed version.

        Other records from the same source may give a different verdict.
        """
        says = AffectedVersions(scheme_of(self.key), entries).says(self.version).says
        return {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected"}.get(says)


def find_disputes(by_source: BySource) -> list[Dispute]:
    """Returns at most one dispute for each package and release, sorted by package and then by release."""
    if len(by_source) < 2:
        return []
    packages: defaultdict[tuple[str, str], dict[str, list[list[Affected]]]] = defaultdict(dict)
    for source, observations in by_source.items():
        for entries in observations:
            for package, group in by_package(entries).items():
                packages[package].setdefault(source, []).append(group)
    shared = sorted(package for package, sources in packages.items() if len(sources) > 1)
    return [dispute for package in shared if (dispute := _dispute(*package, packages[package]))]


def _dispute(key: str, release: str, by_source: BySource) -> Dispute | None:
    first, *others = by_source.values()
    if all(other == first for other in others):
        return None
    scheme = scheme_of(key)
    timelines = [merged([timeline_of(scheme, group) for group in groups]) for groups in by_source.values()]
    if all(timeline.states == timelines[0].states and timeline.cuts == timelines[0].cuts for timeline in timelines[1:]):
        return None

    entries = [entry for groups in by_source.values() for group in groups for entry in group]
    if not (versions := disputed_versions(key, timelines, entries)):
        return None

    # `match` must show the same dispute for the chosen version, so each version is judged as a query would judge it.
    statements = {
        source: [AffectedVersions(scheme, group) for group in by_source[source]] for source in sorted(by_source)
    }
    for version in versions[:_MAX_TRIES]:
        says = {
            source: max(statement.says(version).says for statement in of_source)
            for source, of_source in statements.items()
        }
        affected = tuple(source for source in says if says[source] == Says.AFFECTED)
        unaffected = tuple(source for source in says if says[source] == Says.UNAFFECTED)
        if affected and unaffected:
            name = min(entry.purl or entry.package or key for entry in entries)
            return Dispute(key, name, release, version, affected, unaffected)
    return None
