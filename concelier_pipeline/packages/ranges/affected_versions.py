"""Gives a record's verdict on a version in one release. The verdict must hold for every fair reading of the version."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.distros.rebuilds import rebuild_of
from concelier_pipeline.packages.ranges.statements import (
    STATES,
    EntryVersions,
    fixed_versions,
    named_versions,
    read_entries,
    spelled_versions,
    timeline_of,
)
from concelier_pipeline.packages.ranges.timeline import (
    AFFECTED,
    AFTER,
    AT,
    SILENT,
    Says,
    Timeline,
    VersionState,
    unknown,
)
from concelier_pipeline.packages.versions.schemes import UNORDERED, in_order, sort_key, unorderable_reason

_SEMVER_SCHEMES = {"semver", "golang", "bitnami", "actions", UNORDERED}
_LAST_BUILD = {"rpm": "-999999999", "deb": "-999999999", "apk": "-r999999999"}
# The suffixes that make a version a build of another version: PyPI's local part, Bitnami's revision, and a vendor's
# rebuild of a jar.
_BUILD = {
    "pypi": re.compile(r"\+.*"),
    "bitnami": re.compile(r"-\d+$"),
    "maven": re.compile(r"[.-](redhat|atlassian)-\d+$"),
}
# Matches tags such as `v4`, `v4.1`, and GitHub's `4.*.*`.
_MOVING_TAG = re.compile(r"(v?\d+(?:\.\d+)?)(?:\.[*x])*")
# The most epochs that are tried. Real packages have had two or three.
_MAX_EPOCHS = 16


class AffectedVersions:
    """Holds one observation's entries for one package and release, compiled for queries."""

    def __init__(self, scheme: str, entries: Sequence[Affected]) -> None:
        self._scheme = scheme
        self._entries = entries
        self._by_scheme: dict[str, list[EntryVersions]] = {}
        self._declares_semver = scheme not in _SEMVER_SCHEMES and any(
            interval.order == "semver" for entry in entries for interval in entry.intervals
        )
        named = set(named_versions(entries)) if scheme in _LAST_BUILD else set()
        self._epochs = sorted({text.partition(":")[0] for _, text in named if ":" in text})[:_MAX_EPOCHS]
        self._names_builds = any("-" in text for _, text in named)

    @cached_property
    def fixed(self) -> tuple[str, ...]:
        return in_order(self._scheme, fixed_versions(self._entries))

    @cached_property
    def _timeline(self) -> Timeline:
        return timeline_of(self._scheme, self._entries)

    def says(self, version: str, epoch_known: bool = True) -> VersionState:
        # A rebuild has the flaws of the version that was rebuilt, unless the record tells the two apart.
        if (rebuild := rebuild_of(version)) and not any(map(rebuild_of, spelled_versions(self._entries))):
            version = rebuild.upstream_version
        if not epoch_known and ":" not in version and len(self._epochs) == 1:
            version = f"{self._epochs[0]}:{version}"
        if self._scheme == "actions" and (tag := _MOVING_TAG.fullmatch(version)):
            first, last = (self._at(self._scheme, tag[1] + end) for end in ("", ".999999"))
            return (
                first
                if first == last
                else unknown(f"{version} is a moving tag, and the verdict depends on where it is")
            )
        state = self._at(self._scheme, version)
        if state.says == Says.UNKNOWN:
            return state
        for other, doubt in self._other_readings(version):
            if other.says != state.says:
                return unknown(doubt)
        # Only the whole timeline tells whether a version that the record is silent on comes after a fix.
        return self._timeline.at(sort_key(self._scheme, version)) if state == SILENT and self.fixed else state

    def _other_readings(self, version: str) -> Iterator[tuple[VersionState, str]]:
        scheme = self._scheme
        if (second := self._second_scheme(version)) and (state := self._at(second, version)).says != Says.UNKNOWN:
            yield state, f"the {scheme} and {second} version orders give different verdicts"
        # dpkg shows an epoch as part of the version, whereas RPM tools often leave it out.
        if scheme == "rpm" and ":" not in version:
            for epoch in self._epochs:
                yield self._at(scheme, f"{epoch}:{version}"), "the purl has no epoch, and the verdict depends on it"
        if self._names_builds and "-" not in version:
            doubt = "the version has no package release (as in -1), and the verdict depends on it"
            yield self._at(scheme, version + _LAST_BUILD[scheme]), doubt
        is_build = scheme in _BUILD and (plain := _BUILD[scheme].sub("", version)) != version
        if is_build and self._at(scheme, plain) == AFFECTED != self._at(scheme, plain, AFTER):
            yield AFFECTED, f"the version is a build of {plain}, which is affected"

    def _second_scheme(self, version: str) -> str:
        """Returns a second version order in which these ranges may have been meant, or "" if there is none."""
        if self._declares_semver:
            return "semver"
        if self._scheme == "maven" and not version.replace(".", "").isdigit():
            return "older maven"
        return "php" if self._scheme == "composer" else ""

    def _at(self, scheme: str, version: str, side: int = AT) -> VersionState:
        if (key := sort_key(scheme, version)) is None:
            named = (state for entry in self._entries for state in _states_without_order(entry, version))
            return max(named, default=unknown(unorderable_reason(version)))
        if scheme not in self._by_scheme:
            self._by_scheme[scheme] = read_entries(scheme, self._entries)
        return max([entry.at(key, side) for entry in self._by_scheme[scheme]], default=SILENT)


def _states_without_order(entry: Affected, version: str) -> Iterator[VersionState]:
    """Yields what the entry says of a version that has no place in the order.

    The entry may name exactly that text, or call every version affected, as a malware notice does.
    """
    if version in entry.versions:
        yield STATES[entry.status]
    if not entry.intervals and not entry.versions and entry.default_status == entry.status == "affected":
        yield AFFECTED
    for interval in entry.intervals:
        if interval.status == "affected" and interval.order != "commit" and not interval.doubt:
            is_named = interval.is_single_version and interval.start == version
            if is_named or not (interval.start or interval.end):
                yield AFFECTED
