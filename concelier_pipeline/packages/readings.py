"""One release's verdict on a version, which must hold however the version can fairly be read."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.statements import STATES, named_versions, timeline_of
from concelier_pipeline.packages.timeline import AFFECTED, AFTER, Says, State, unknown
from concelier_pipeline.packages.versions import UNORDERED, in_order, sort_key

_SEMVER_SCHEMES = {"semver", "golang", "bitnami", UNORDERED}
_LAST_BUILD = {"rpm": "-999999999", "deb": "-999999999", "apk": "-r999999999"}
# What makes a version a build of another: PyPI's local part, Bitnami's revision.
_BUILD = {"pypi": re.compile(r"\+.*"), "bitnami": re.compile(r"-\d+$")}
# Real packages have had two or three.
_MAX_EPOCHS = 16


class Statement:
    """One observation's entries for one package and release, compiled."""

    def __init__(self, scheme: str, entries: Sequence[Affected]) -> None:
        self._scheme = scheme
        self._entries = entries
        self._timeline = timeline_of(scheme, entries)
        self._second_scheme = _second_scheme(scheme, entries)
        self._second = timeline_of(self._second_scheme, entries) if self._second_scheme else None
        named = set(named_versions(entries)) if scheme in _LAST_BUILD else set()
        self._epochs = sorted({text.partition(":")[0] for _, text in named if ":" in text})[:_MAX_EPOCHS]
        self._names_builds = any("-" in text for _, text in named)

    @cached_property
    def fixed(self) -> tuple[str, ...]:
        return in_order(self._scheme, {text for role, text in named_versions(self._entries) if role == "fixed"})

    def says(self, version: str) -> State:
        if (key := sort_key(self._scheme, version)) is None:
            listed = [STATES[entry.status] for entry in self._entries if version in entry.versions]
            return max(listed, default=unknown(f"the version {version[:80]!r} cannot be ordered"))
        state = self._timeline.at(key)
        for other, doubt in self._other_readings(version):
            if other.says != state.says:
                return unknown(doubt)
        return state

    def _other_readings(self, version: str) -> Iterator[tuple[State, str]]:
        scheme = self._scheme
        if self._second and (key := sort_key(self._second_scheme, version)) is not None:
            state = self._second.at(key)
            if state.says != Says.UNKNOWN:
                yield state, f"the {scheme} and {self._second_scheme} version orders give different verdicts"
        # dpkg shows an epoch as part of the version, whereas RPM tools often leave it out.
        if scheme == "rpm" and ":" not in version:
            for epoch in self._epochs:
                if (key := sort_key(scheme, f"{epoch}:{version}")) is not None:
                    yield (
                        self._timeline.at(key),
                        f"the purl has no epoch, and the verdict depends on it (epoch {epoch})",
                    )
        if (
            self._names_builds
            and "-" not in version
            and (key := sort_key(scheme, version + _LAST_BUILD[scheme])) is not None
        ):
            yield self._timeline.at(key), "the version has no package release (as in -1), and the verdict depends on it"
        if scheme in _BUILD and (plain := _BUILD[scheme].sub("", version)) != version:
            key = sort_key(scheme, plain)
            if key is not None and self._timeline.at(key) == AFFECTED != self._timeline.at(key, AFTER):
                yield AFFECTED, f"the version is a build of {plain}, which is affected"


def _second_scheme(scheme: str, entries: Sequence[Affected]) -> str:
    """Another order that has a claim on these ranges, if there is one."""
    if scheme not in _SEMVER_SCHEMES and any(each.type == "SEMVER" for entry in entries for each in entry.ranges):
        return "semver"
    return "php" if scheme == "composer" else ""
