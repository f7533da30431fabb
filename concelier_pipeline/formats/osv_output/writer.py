"""One source's record as valid OSV. A record that is OSV already keeps all that fits the schema."""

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
    """A record of another format is converted only if it names a package."""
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
    """`upstream` is the record itself, if that is OSV. `published_at` is when the tenant published this copy."""
    stated, everything = upstream or {}, observation.everything()
    record = {name: stated[name] for name, shape in shape.FIELDS.items() if shape.fits(stated.get(name), shape)}
    if missing := [name for name in shape.FIELDS if name not in record and (stated.get(name) or not upstream)]:
        derived = _derived(observation, everything)
        record |= {name: derived[name] for name in missing if derived.get(name)}
    # The schema forbids keys of one's own, but has this place for them.
    if others := {name: stated[name] for name in stated.keys() - {*shape.FIELDS, "id", "affected"}}:
        record["database_specific"] = others | record.get("database_specific", {})
    if "references" in record:
        record["references"] = [one | {"url": uri} for one in record["references"] if (uri := _as_uri(one["url"]))]
    if observation.status == "active":
        record.pop("withdrawn", None)
    else:
        record.setdefault("withdrawn", record.get("modified") or observation.published_at or published_at)
    record["modified"] = published_at
    if osv_id != observation.advisory_id:
        record["aliases"] = list(dict.fromkeys([observation.advisory_id, *record.get("aliases", ())]))
    entries, left_out = _entries(stated.get("affected"), everything.affected, bool(upstream))
    if any(entry.get("severity") is not None for entry in entries):
        # A record may rate the flaw or its packages, and not both.
        record.pop("severity", None)
    return Written({"id": osv_id, **record, "affected": entries}, left_out)


def _as_uri(url: str) -> str | None:
    """Real links hold spaces, quotes and brackets, which a URI must escape."""
    address, *fragment = (
        _UNSAFE.sub(lambda found: quote(found[0], safe=""), part) for part in url.strip().split("#", 1)
    )
    return "#".join([address, *fragment]) if _URI_START.match(address) else None


def _derived(observation: Observation, everything: Statements) -> Json:
    scores = ({"type": _SEVERITY_TYPES.get(one.system), "score": one.vector} for one in everything.severities)
    by_score = {one["score"]: one for one in scores if shape.fits(one, shape.OsvSeverity)}
    types = {
        link.url: next(filter(None, map(_REFERENCE_TYPES.get, link.types)), "WEB") for link in everything.all_links()
    }
    words = [one.label for one in everything.severities if one.system == "label" and one.label]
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
    """The OSV reader gives one entry for each object in the list, in the same order."""
    objects = [one for one in stated if isinstance(one, dict)] if isinstance(stated, list) else []
    entries, unfit, left_out = [], [], []
    for entry, original in zip(read, objects if len(objects) == len(read) else [None] * len(read), strict=True):
        if is_osv and original is not None and shape.fits(mended := _mended(original), shape.OsvEntry):
            entries.append(mended)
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


def _mended(entry: Json) -> Json:
    mended = {name: value for name, value in entry.items() if value is not None}
    package, ranges = mended.get("package"), mended.get("ranges")
    if isinstance(package, dict) and all(isinstance(package.get(key), str) for key in ("ecosystem", "name")):
        mended["package"] = _mended_package(package)
    if isinstance(ranges, list):
        # Commits play no part for a package, and are often cut short, which the schema forbids.
        is_git = [isinstance(one, dict) and one.get("type") == "GIT" for one in ranges]
        kept = [one for one, git in zip(ranges, is_git, strict=True) if not git or shape.fits(one, shape.OsvRange)]
        mended["ranges"] = git_ranges_last(kept if kept or mended.get("versions") or not package else ranges)
    return mended


def _mended_package(package: Json) -> Json:
    """Does as OSV.dev does, since clients rely on it.

    pip-audit finds no fix unless a PyPI name is normalised, and Dependency-Track skips a package that has no purl.
    """
    if package["ecosystem"] == "PyPI" and (known := identify("PyPI", package["name"], None)):
        package = package | {"name": known.key.partition(":")[2]}
    purl = package.get("purl") or purl_of(package["ecosystem"], package["name"])
    return package | {"purl": purl} if purl else package
