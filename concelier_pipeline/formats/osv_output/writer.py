"""Writes one source's record as valid OSV. A record that is OSV already keeps everything that fits the schema."""

import re
from typing import NamedTuple
from urllib.parse import quote

from concelier_pipeline.formats.osv_output import shape as shape
from concelier_pipeline.formats.osv_output.entries import (
    NotExpressibleError,
    entry_of,
    git_ranges_last,
    purl_of,
    why_incomplete,
)
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Affected, Observation, Statements
from concelier_pipeline.packages.identity.package import OSV_ECOSYSTEMS, identify
from concelier_pipeline.packages.ranges.statements import by_package

# OSV.dev's folder for the records that name no package.
NO_ECOSYSTEM_FOLDER = "[EMPTY]"
_SEVERITY_TYPES = {"cvssv2": "CVSS_V2", "cvssv3": "CVSS_V3", "cvssv4": "CVSS_V4"}
_REFERENCE_TYPES = {"fix": "FIX", "patch": "FIX", "advisory": "ADVISORY", "vendor-advisory": "ADVISORY"}
_UNSAFE = re.compile(r"[^A-Za-z0-9._~:/?@!$&'()*+,;=%-]|%(?![0-9A-Fa-f]{2})")
_URI_START = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?://(?:[^/?@]*@)?[^/?:@]*(?::[0-9]*)?(?:[/?]|$)|[^/])")


class Written(NamedTuple):
    record: Json
    # Each package that OSV cannot describe, with the cause.
    left_out: list[tuple[str, str]]


def is_served(observation: Observation) -> bool:
    """Tells whether the record is offered as OSV. A record of another format is offered only if it names a package."""
    return observation.format == "osv" or any(entry.key for entry in observation.everything().affected)


def folders_of(observation: Observation) -> set[str]:
    """Returns the folders of a mirror that the record belongs in, whichever of its entries OSV can express."""
    folders = set(observation.ecosystems).intersection(OSV_ECOSYSTEMS)
    if observation.format != "osv":
        return folders
    has_commits_alone = any(
        entry.ecosystem in (None, "GIT") and not entry.key for entry in observation.general.affected
    )
    return folders | {"GIT"} if has_commits_alone else folders or {NO_ECOSYSTEM_FOLDER}


def as_removed(osv_id: str, at: str) -> Json:
    """Returns the notice that replaces a record. It repeats nothing of the record, which may have been a mistake."""
    return {
        "schema_version": shape.SCHEMA_VERSION,
        "id": osv_id,
        "modified": at,
        "withdrawn": at,
        "summary": "This record was removed.",
        "affected": [],
    }


def as_osv(observation: Observation, upstream: Json | None, osv_id: str, published_at: str) -> Written:
    """Returns the observation as an OSV record, together with the packages that had to be left out.

    `upstream` is the original record if its format is OSV. `published_at` is when the tenant published this copy.
    """
    stated, everything = upstream or {}, observation.everything()
    record = {name: stated[name] for name, kind in shape.FIELDS.items() if shape.fits(stated.get(name), kind)}
    if missing := [name for name in shape.FIELDS if name not in record and (stated.get(name) or not upstream)]:
        derived = _derived(observation, everything)
        record |= {name: derived[name] for name in missing if derived.get(name)}
    # The schema forbids custom keys at the top level, but allows them in `database_specific`.
    if others := {name: stated[name] for name in stated.keys() - {*shape.FIELDS, "id", "affected"}}:
        record["database_specific"] = others | record.get("database_specific", {})
    if "references" in record:
        record["references"] = [
            reference | {"url": uri} for reference in record["references"] if (uri := _as_uri(reference["url"]))
        ]
    if observation.status == "active":
        record.pop("withdrawn", None)
    else:
        record.setdefault("withdrawn", record.get("modified") or observation.published_at or published_at)
    record["modified"] = published_at
    if osv_id != observation.advisory_id:
        record["aliases"] = list(dict.fromkeys([observation.advisory_id, *record.get("aliases", ())]))
    entries, left_out = _entries(stated.get("affected"), everything.affected, bool(upstream))
    if any(entry.get("severity") is not None for entry in entries):
        # OSV allows a severity on the record or on its packages, but not on both.
        record.pop("severity", None)
    return Written({"id": osv_id, **record, "affected": entries}, left_out)


def _as_uri(url: str) -> str | None:
    """Escapes the spaces, quotes and brackets that real links hold. Returns None if the result is not a URI."""
    address, *fragment = (
        _UNSAFE.sub(lambda found: quote(found[0], safe=""), part) for part in url.strip().split("#", 1)
    )
    return "#".join([address, *fragment]) if _URI_START.match(address) else None


def _derived(observation: Observation, everything: Statements) -> Json:
    scores = (
        {"type": _SEVERITY_TYPES.get(severity.system), "score": severity.vector} for severity in everything.severities
    )
    by_score = {score["score"]: score for score in scores if shape.fits(score, shape.OsvSeverity)}
    types = {
        link.url: next(filter(None, map(_REFERENCE_TYPES.get, link.types)), "WEB") for link in everything.all_links()
    }
    words = [severity.label for severity in everything.severities if severity.system == "label" and severity.label]
    return {
        "schema_version": shape.SCHEMA_VERSION,
        "modified": observation.modified_at,
        "published": observation.published_at,
        "withdrawn": observation.withdrawn_at,
        "summary": observation.title,
        "details": observation.description or observation.title,
        "aliases": [name for name in observation.aliases if fold(name) != fold(observation.advisory_id)],
        "related": list(observation.related),
        "upstream": list(observation.upstream),
        "severity": list(by_score.values()),
        "references": [{"type": kind, "url": url} for url, kind in types.items()],
        "database_specific": {"source": observation.source, "converted_from": observation.format}
        | ({"severity": words[0].upper()} if len(set(words)) == 1 else {}),
    }


def _entries(stated: object, read: tuple[Affected, ...], is_osv: bool) -> tuple[list[Json], list[tuple[str, str]]]:
    """Returns the entries of `affected`, and each package that OSV cannot describe with the cause.

    `stated` and `read` are paired by position: the OSV reader gives one entry for each object in the list, in order.
    """
    objects = [item for item in stated if isinstance(item, dict)] if isinstance(stated, list) else []
    entries, unfit, left_out = [], [], []
    for entry, original in zip(read, objects if len(objects) == len(read) else [None] * len(read), strict=True):
        if is_osv and original is not None and shape.fits(repaired := _repaired_entry(original), shape.OsvEntry):
            entries.append(repaired)
        else:
            unfit.append(entry)
    for (key, _), of_package in by_package(unfit).items():
        try:
            entries += filter(None, [entry_of(of_package)])
            cause = why_incomplete(of_package)
        except NotExpressibleError as error:
            cause = str(error)
        left_out += [(of_package[0].purl or key, cause)] if cause else []
    return entries, list(dict.fromkeys(left_out))


def _repaired_entry(entry: Json) -> Json:
    repaired = {name: value for name, value in entry.items() if value is not None}
    package, ranges = repaired.get("package"), repaired.get("ranges")
    if isinstance(package, dict) and all(isinstance(package.get(key), str) for key in ("ecosystem", "name")):
        repaired["package"] = _repaired_package(package)
    if isinstance(ranges, list):
        # Invalid GIT ranges are dropped. Commits play no part in matching a package, and their hashes are often
        # abbreviated, which the schema forbids.
        is_git = [isinstance(span, dict) and span.get("type") == "GIT" for span in ranges]
        kept = [span for span, git in zip(ranges, is_git, strict=True) if not git or shape.fits(span, shape.OsvRange)]
        repaired["ranges"] = git_ranges_last(kept if kept or repaired.get("versions") or not package else ranges)
    return repaired


def _repaired_package(package: Json) -> Json:
    """Normalises a PyPI name and adds a missing purl, as OSV.dev does, since clients rely on both.

    pip-audit finds no fix unless a PyPI name is normalised, and Dependency-Track skips a package that has no purl.
    """
    if package["ecosystem"] == "PyPI" and (known := identify("PyPI", package["name"], None)):
        package = package | {"name": known.key.partition(":")[2]}
    purl = package.get("purl") or purl_of(package["ecosystem"], package["name"])
    return package | {"purl": purl} if purl else package
