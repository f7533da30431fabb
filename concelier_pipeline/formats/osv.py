"""Reads OSV records, as GitHub, PyPA, Go, RustSec and the distributions publish them."""

import re
from itertools import filterfalse

from msgspec.structs import replace

from concelier_pipeline.formats.distributions import erratum_rating, with_distribution_facts
from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.formats.ranges.go import CUSTOM_RANGE
from concelier_pipeline.formats.values.fields import (
    Fields,
    Json,
    check_major_version,
    checked_source,
    one_line,
    required_id,
)
from concelier_pipeline.formats.values.links import read_references
from concelier_pipeline.formats.values.severities import severities_from_cvss, severities_from_word
from concelier_pipeline.formats.values.weaknesses import weaknesses_in
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.observation import Affected, Observation, Range, Severity, Statements, System, Weakness
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, identify, key_type, purl_version

STUB_KEYS = frozenset({"id", "modified", "published", "aliases", "schema_version"})

_OWN_KEYS = frozenset({"modified", "affected", "aliases", "schema_version", "details", "affects"})
_PREFIXED_ID = re.compile(r"\s*[a-z_]{0,20}[A-Z]\w*-")
_SYSTEMS: dict[str | None, System] = {"CVSS_V2": "cvssv2", "CVSS_V3": "cvssv3", "CVSS_V4": "cvssv4"}
_RANGE_TYPES = ("SEMVER", "ECOSYSTEM", "GIT")
_EVENTS = ("introduced", "fixed", "last_affected", "limit")
# People write ranges where single versions belong: `<2.0`, `*`, `1.x`, `1.0 - 2.0`, `all`.
_MANY_VERSIONS = re.compile(r"[<>=*|,]|\S\s+\S|^\s*[~^]|\.[xX]\s*$|\d\.\.\d|\d\+$|^(?i:all|any|latest)$")
_REVIEWED_CONFIDENCE, _UNREVIEWED_CONFIDENCE = 0.9, 0.4
# These databases score nothing themselves, and copy NVD's vectors.
_RELAYING_PREFIXES = ("CVE-", "BIT-", "PYSEC-", "DEBIAN-CVE-", "ALPINE-CVE-", "UBUNTU-CVE-")


def recognises(record: Json) -> bool:
    name = record.get("id")
    if isinstance(name, str) and _PREFIXED_ID.match(name):
        return not _OWN_KEYS.isdisjoint(record)
    return len(_OWN_KEYS.intersection(record)) >= 2


def admit(record: Json, observation: Observation) -> None:
    check_major_version(record.get("schema_version"), "schema_version", "1")
    # A record stored without its packages would replace a good copy, and all the packages would read as unaffected.
    readable = any(
        entry.key or entry.package or entry.ranges or entry.versions for entry in observation.general.affected
    )
    if not readable and any(warning.startswith(("affected:", "package:")) for warning in observation.warnings):
        raise ValueError("nothing in `affected` can be read: it must list objects, each with a `package` object")


def read(record: Json, source: str | None) -> Observation:
    fields = Fields()
    advisory_id = required_id(record, "id")
    if record.get("modified") is None:
        raise ValueError("`modified` is missing")
    extras = fields.child(record, "database_specific")
    reviewed = extras.get("github_reviewed")
    relays = ""
    if reviewed is False or advisory_id.upper().startswith(_RELAYING_PREFIXES):
        # OSV's later conversions are made from the CVE list, and name the CNA.
        relays = "cna" if "cna_assigner" in extras else "nvd"
    severities = _severities(fields, record, relays)
    affected = []
    urls, links = read_references(fields, fields.items(record, "references"), "type")
    summary = fields.text(record, "summary") or ""
    for stated in fields.children(record, "affected") or _early_entries(fields, record):
        entry = read_affected(fields, stated, fields.child(stated, "package"))
        if of_package := _severities(fields, stated, relays):
            entry = replace(entry, severities=tuple(dict.fromkeys(of_package)))
            severities += of_package
        if entry.key and key_type(entry.key) in DISTRIBUTION_TYPES:
            entry = with_distribution_facts(fields, stated, entry, summary)
        if "severity" not in record and advisory_id.startswith("RUSTSEC-"):
            severities += _early_rustsec_scores(fields, stated)
        affected.append(entry)
    severities += [replace(word, relays=relays) for word in severities_from_word(extras.get("severity"))]
    severities += erratum_rating(advisory_id, summary, urls)
    withdrawn = is_withdrawn(record)
    return Observation(
        source or _source_of(advisory_id),
        advisory_id,
        "osv",
        status="withdrawn" if withdrawn else "active",
        title=one_line(summary or fields.text(record, "details")),
        description=fields.text(record, "details"),
        cna=fields.line(extras, "cna_assigner"),
        published_at=fields.time(record, "published"),
        modified_at=fields.time(record, "modified"),
        withdrawn_at=fields.time(record, "withdrawn") if withdrawn else None,
        aliases=fields.ids(record, "aliases"),
        upstream=fields.ids(record, "upstream"),
        related=fields.ids(record, "related"),
        general=Statements(
            tuple(dict.fromkeys(severities)),
            tuple(affected),
            urls,
            tuple(dict.fromkeys(links)),
            tuple(_weaknesses(fields, record, extras)),
        ),
        converted=is_cve(advisory_id),
        cve_tags=("disputed",) if extras.get("isDisputed") is True else (),
        confidence=_REVIEWED_CONFIDENCE if reviewed is True else _UNREVIEWED_CONFIDENCE if reviewed is False else None,
        warnings=fields.warnings(),
    )


def _early_entries(fields: Fields, record: Json) -> list[Json]:
    """Rewrites OSV's early shape, in which a record has one `package` and one `affects`, as an entry of `affected`."""
    if "package" not in record and "affects" not in record:
        return []
    affects = fields.child(record, "affects")
    ranges = []
    for stated in fields.children(affects, "ranges"):
        # An early range has its bounds as keys of its own, and leaves `introduced` out to mean "from the start".
        events = [{"introduced": stated.get("introduced") or "0"}]
        events += [{"fixed": stated["fixed"]}] if stated.get("fixed") else []
        ranges.append({"events": events} | stated)
    extras = {key: record[key] for key in ("package", "ecosystem_specific") if key in record}
    return [extras | {"ranges": ranges, "versions": affects.get("versions")}]


def _early_rustsec_scores(fields: Fields, entry: Json) -> list[Severity]:
    """Returns the CVSS 3 score that RustSec gave only in `database_specific`, until it added `severity` in May 2023."""
    vector = fields.text(fields.child(entry, "database_specific"), "cvss")
    return list(severities_from_cvss(fields, "cvssv3", vector)) if vector else []


def _weaknesses(fields: Fields, record: Json, extras: Json) -> list[Weakness]:
    """Returns the CWE ids. OSV has no field for them, so GitHub, curl and the malware notices use their own keys."""
    named = [*fields.items(extras, "cwe_ids"), *fields.items(extras, "CWE")]
    for entry in fields.children(record, "affected"):
        named += fields.items(fields.child(entry, "database_specific"), "cwes")
    return weaknesses_in(cwe.get("id") or cwe.get("cweId") if isinstance(cwe, dict) else cwe for cwe in named)


def is_withdrawn(record: Json) -> bool:
    """Tells whether `withdrawn` is set, even to a bad date. Go's zero time, in the year 1, counts as not set."""
    stamp = record.get("withdrawn")
    return bool(stamp) and not (isinstance(stamp, str) and stamp.startswith("0001-"))


def read_affected(fields: Fields, entry: Json, names: Json) -> Affected:
    """Reads one entry of `affected`. `names` is the object that holds the package's `ecosystem`, `name` and `purl`."""
    ecosystem, name, purl = fields.text(names, "ecosystem"), fields.text(names, "name"), fields.text(names, "purl")
    package = identify(ecosystem, name, purl)
    if purl and not package:
        fields.drop("purl", purl, "a package URL")
    faults = fields.faults
    versions = tuple(fields.texts(entry, "versions")) if "versions" in entry else ()
    ranges = tuple([span for stated in fields.children(entry, "ranges") if (span := _range(fields, stated))])
    if purl and not versions and not ranges and (version := purl_version(purl)):
        versions = (version,)
    # If there is a range, `versions` only repeats it and may hold odd git tags, which need no warning.
    if package and not ranges:
        versions = _single_versions(fields, versions)
    # If part of the entry could not be read, its other versions cannot be called unaffected.
    partly_read = fields.faults != faults
    if ecosystem == "Go" and "ecosystem_specific" in entry:
        ranges += _custom_ranges(fields, fields.child(entry, "ecosystem_specific"))
    extras = fields.child(entry, "database_specific")
    affected = Affected(
        ecosystem,
        name,
        package.purl if package else None,
        package.key if package else None,
        package.release if package else "",
        versions=versions,
        ranges=ranges,
        default_status="unaffected" if (versions or ranges) and not partly_read else "unknown",
        last_known_affected=fields.text(extras, "last_known_affected_version_range") if extras else None,
        partly_read=partly_read,
    )
    return with_intervals(affected)


def _custom_ranges(fields: Fields, extras: Json) -> tuple[Range, ...]:
    ranges = (_range(fields, stated) for stated in fields.children(extras, "custom_ranges"))
    return tuple(replace(custom, type=CUSTOM_RANGE) for custom in ranges if custom)


def _single_versions(fields: Fields, listed: tuple[str, ...]) -> tuple[str, ...]:
    for text in filter(_MANY_VERSIONS.search, listed):
        fields.drop("versions", text, "one version (a span belongs in `ranges`)")
    return tuple(filterfalse(_MANY_VERSIONS.search, listed))


def _range(fields: Fields, stated: Json) -> Range | None:
    kind = stated.get("type")
    if kind not in _RANGE_TYPES:
        fields.drop("ranges", kind, "a range type")
        return None
    events = []
    opened = False
    for event in fields.items(stated, "events"):
        # An event should have one key, but people write both ends in one.
        keys = [key for key in _EVENTS if key in event] if type(event) is dict else []
        if not keys or len(keys) != len(event):
            fields.warn("ranges: dropped a range with an unknown event")
            return None
        for key in keys:
            # Only 0 is accepted as a number. Any other number may have lost digits: 1.10 reads as 1.1.
            version = "0" if event[key] == 0 and key == "introduced" else event[key]
            if type(version) is not str or not version:
                fields.warn(f"ranges: dropped a range whose `{key}` is not a version as text")
                return None
            events.append({key: version})
        opened = opened or keys[0] == "introduced"
    if not opened:
        fields.warn("ranges: a range has no `introduced`")
    return Range(kind, tuple(events), fields.text(stated, "repo") if "repo" in stated else None) if events else None


def _severities(fields: Fields, parent: Json, relays: str) -> list[Severity]:
    severities: list[Severity] = []
    if "severity" not in parent:
        return severities
    for stated in fields.children(parent, "severity"):
        kind, score = fields.text(stated, "type"), fields.text(stated, "score")
        if kind in _SYSTEMS:
            severities += [
                replace(severity, relays=relays) for severity in severities_from_cvss(fields, _SYSTEMS[kind], score)
            ]
        elif words := severities_from_word(score):
            severities += words
        else:
            fields.drop("severity", score, "a CVSS vector or a severity word")
    return severities


def _source_of(advisory_id: str) -> str:
    prefix = advisory_id.partition("-")[0].lower()
    return "osv" if prefix == "cve" else checked_source(prefix)
