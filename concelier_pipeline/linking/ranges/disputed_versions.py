"""Lists the named versions on which sources disagree, with the most useful version first."""

import re
from collections.abc import Sequence

from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.statements import named_versions
from concelier_pipeline.packages.ranges.timeline import AFFECTED, AT, BELOW, UNAFFECTED, Timeline
from concelier_pipeline.packages.versions.schemes import SortKey, fits_go_module, scheme_of, sort_key

_NUMBERS = re.compile(r"v?\d+(?:\.\d+)*")
_ROLES = ("bound", "listed", "fixed")
# On PyPI, a bound that ends in `a0` or `dev0` means "from any pre-release on". If such a version was really released,
# a record also lists it.
_FIRST_PRERELEASE = re.compile(r"(?:a|dev)0$")


def disputed_versions(package_key: str, lines: Sequence[Timeline], entries: Sequence[Affected]) -> list[str]:
    """Returns the versions that one timeline calls affected and another calls unaffected.

    Releases come before pre-releases. Within each group, stated fixes come first, then listed versions, then other
    bounds. Among equals, the newest version comes first.
    """
    scheme = scheme_of(package_key)
    spans = [span for line in lines for span in line.spans()]
    called_affected = Timeline([span for span in spans if span.state == AFFECTED])
    called_unaffected = Timeline([span for span in spans if span.state == UNAFFECTED])

    def contested(version: SortKey, side: int = AT) -> bool:
        return called_unaffected.at(version, side) == UNAFFECTED and called_affected.at(version, side) == AFFECTED

    ranked = []
    for role, text in set(named_versions(entries)):
        version = sort_key(scheme, text)
        if version is None or not contested(version) or not _can_exist(package_key, scheme, text):
            continue
        if scheme == "pypi" and role == "bound" and _FIRST_PRERELEASE.search(text):
            continue
        release = release_after(scheme, text)
        is_prerelease = release is not None
        # `2.0rc1` and `2.0`, or a fix's commit and its tag, are the same bound stated with different precision.
        if not (is_prerelease and contested(release, BELOW) and not contested(release)):
            ranked.append((not is_prerelease, _ROLES.index(role), version, text))
    return list(dict.fromkeys(text for *_, text in sorted(ranked, reverse=True)))


def release_after(scheme: str, version: str) -> SortKey | None:
    """Returns the sort key of the release that a pre-release leads up to, or None if the version is no pre-release."""
    release = sort_key(scheme, numbers[0]) if (numbers := _NUMBERS.match(version)) else None
    key = sort_key(scheme, version)
    return release if release is not None and key is not None and key < release else None


def _can_exist(package_key: str, scheme: str, version: str) -> bool:
    # `0` is "from the start", and `1.2.0-0` is SemVer's way to say "before any pre-release of 1.2.0".
    if version == "0" or (version.endswith("-0") and scheme in ("semver", "golang")):
        return False
    return scheme != "golang" or fits_go_module(package_key, version)
