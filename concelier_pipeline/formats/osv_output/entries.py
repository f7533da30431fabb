"""Converts what a record of any format says about its packages into entries of OSV's `affected`."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from concelier_pipeline.formats.osv_output import shape as shape
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.databases import DATABASES
from concelier_pipeline.packages.distros.releases import ROLLING, codename_of, stated_base
from concelier_pipeline.packages.identity.package import OSV_ECOSYSTEMS, ecosystem_family, ecosystem_of, identify
from concelier_pipeline.packages.ranges.interval_spans import bound_key
from concelier_pipeline.packages.ranges.statements import spelled_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import AFTER, Cut, Says, Span
from concelier_pipeline.packages.versions.schemes import scheme_of

_BY_FAMILY = {name.lower(): name for name in OSV_ECOSYSTEMS}
# How OSV spells the releases of each distribution for which it does not use the bare number.
_RELEASES = {"Alpine": "v{}", "Red Hat": "enterprise_linux:{}"}
_SOURCE_PURLS = frozenset({"Alpaquita", "Alpine", "BellSoft Hardened Containers", "Debian"})


class NotExpressibleError(ValueError):
    """Raised if OSV cannot express an entry, because silently omitting the entry would show the package as clean."""


def entry_of(entries: Sequence[Affected]) -> Json | None:
    """Returns the entry for one package and release, or None if no version is known to be affected.

    Raises NotExpressibleError if OSV has no name for the package's ecosystem.
    """
    if all(entry.status == "unaffected" and entry.default_status != "affected" for entry in entries):
        return None
    stated = _as_stated(entries) or _from_timeline(entries)
    if not stated:
        return None
    last_known = next(filter(None, (entry.last_known_affected for entry in entries)), None)
    extras = {"database_specific": {"last_known_affected_version_range": last_known}} if last_known else {}
    return {"package": package_of(entries[0]), **stated, **extras}


def why_incomplete(entries: Sequence[Affected]) -> str | None:
    """Returns the reason why the status of some versions is unknown, or None if every version's status is known.

    OSV cannot say "unknown", so the written entry then holds only the affected versions.
    """
    if _as_stated(entries):
        return None
    states = timeline_of(scheme_of(entries[0].key or ""), entries).states
    return next((state.reason for state in states if state.says == Says.UNKNOWN), None)


def package_of(entry: Affected) -> Json:
    """Returns OSV's `package` object. Raises NotExpressibleError if OSV has no name for the ecosystem."""
    package = {"ecosystem": _ecosystem(entry), "name": _name(entry)}
    return package | ({"purl": purl} if (purl := purl_of(**package) or entry.purl) else {})


def purl_of(ecosystem: str, name: str) -> str | None:
    """Returns the purl that OSV.dev gives a package.

    A vendor's rebuild gets no purl, because the rebuild would be mistaken for the original package.
    """
    if not (package := identify(ecosystem, name, None)) or not package.purl:
        return None
    family = ecosystem.partition(":")[0]
    qualifiers = ["arch=source"] if family in _SOURCE_PURLS else []
    if family == "Debian" and (release := package.release.partition(":")[0]):
        qualifiers.append(f"distro={codename_of('debian', release)}")
    return f"{package.purl}?{'&'.join(qualifiers)}" if qualifiers else package.purl


def git_ranges_last(ranges: list[Any]) -> list[Any]:
    """Moves the GIT ranges to the end, because OSV-Scanner stops reading an entry's ranges at the first GIT range."""
    return sorted(ranges, key=lambda stated: isinstance(stated, dict) and stated.get("type") == "GIT")


def _ecosystem(entry: Affected) -> str:
    ecosystem, suffix = ecosystem_of(entry.key or ""), (entry.ecosystem or "").partition(":")[2]
    name = DATABASES[ecosystem].osv_name if ecosystem in DATABASES else None
    name = name or _BY_FAMILY.get(ecosystem_family(entry.ecosystem or "")) or {"conan": "ConanCenter"}.get(ecosystem)
    if not name:
        raise NotExpressibleError(f"OSV has no ecosystem for {ecosystem}")
    if suffix or "/" not in ecosystem or ecosystem.partition("/")[2] in ROLLING:
        return f"{name}:{suffix}".rstrip(":")
    base, *variant = entry.release.split(":")
    if base == "hummingbird":
        return "Red Hat:hummingbird:1"
    if name == "Red Hat" and variant:
        return f"{name}:{':'.join(variant[:2])}::{':'.join(variant[2:])}".rstrip(":")
    if not (base := stated_base(ecosystem.partition("/")[0], entry.release, list(entry.versions))):
        return name
    if name == "Red Hat" and base.isdecimal() and int(base[:9]) >= 8:
        # OSV-Scanner asks for every package of the system under the name in /etc/os-release, and compares it exactly.
        return f"Red Hat:enterprise_linux:{base}::baseos"
    is_long_term = name == "Ubuntu" and base.endswith(".04") and base[-4:-3] in "02468"
    return f"{name}:{_RELEASES.get(name, '{}').format(base)}" + ":LTS" * is_long_term


def _name(entry: Affected) -> str:
    kind, _, path = unquote(entry.purl).removeprefix("pkg:").partition("/") if entry.purl else ("", "", entry.package)
    if "/" in ecosystem_of(entry.key or ""):
        return str(path).partition("/")[2]
    return str(path).replace("/", ":") if kind == "maven" else str(path)


def _as_stated(entries: Sequence[Affected]) -> Json | None:
    """Returns the ranges and versions as they were stated, or None if they are not valid OSV already.

    Native records, for example, use OSV's ranges. Copying them needs no ordering of versions.
    """
    if any(entry.status != "affected" or entry.default_status == "affected" for entry in entries):
        return None
    ranges = [
        {"type": span.type, "events": list(span.events)} | ({"repo": span.repo} if span.repo else {})
        for entry in entries
        for span in entry.ranges
    ]
    versions = [version for entry in entries for version in entry.versions]
    is_osv = shape.fits(ranges, list[shape.OsvRange])
    return _without_empty({"ranges": git_ranges_last(ranges), "versions": versions}) if is_osv else None


def _from_timeline(entries: Sequence[Affected]) -> Json:
    scheme = scheme_of(entries[0].key or "")
    return affected_ranges(scheme, timeline_of(scheme, entries).spans(), spelled_versions(entries))


def affected_ranges(scheme: str, spans: Sequence[Span], bounds: Sequence[str]) -> Json:
    """Returns OSV's `ranges` and `versions` for the affected spans. `bounds` has the text of each of their cuts."""
    keyed = [(key, text) for text in bounds if (key := bound_key(scheme, text)) is not None]

    def text_at(cut: Cut) -> str:
        text = next(text for key, text in keyed if key == cut[0])
        if text.endswith(".*"):
            # OSV has no wildcard, so `2.*` becomes a version above every real 2.x.
            numbers = text.split(".")[:-1]
            text = ".".join([*numbers, *["999999"] * max(1, 3 - len(numbers))])
        return text.removeprefix("v") if scheme == "golang" else text

    def events(low: Cut | None, high: Cut | None) -> Iterator[Json]:
        # OSV cannot start just above a version, so that version is included.
        yield {"introduced": text_at(low) if low else "0"}
        if high:
            is_last = high[1] == AFTER or text_at(high).endswith(".999999")
            yield {"last_affected" if is_last else "fixed": text_at(high)}

    ranges, versions = [], []
    for low, high, _ in (span for span in spans if span.state.says == Says.AFFECTED):
        if low and high and low[0] == high[0]:
            versions.append(text_at(low))
        else:
            ranges.append({"type": "ECOSYSTEM", "events": list(events(low, high))})
    return _without_empty({"ranges": ranges, "versions": versions})


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
