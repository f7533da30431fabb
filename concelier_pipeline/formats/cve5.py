"""Reads CVE Record Format 5. A record has one container from its CNA, and any number of containers from ADPs."""

from msgspec.structs import replace

from concelier_pipeline.formats.configurations import read_configurations
from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.formats.ranges.cve5 import STATUSES
from concelier_pipeline.formats.values import ssvc
from concelier_pipeline.formats.values.fields import (
    MAX_TITLE_LENGTH,
    Fields,
    Json,
    check_major_version,
    one_line,
    required_cve,
)
from concelier_pipeline.formats.values.links import read_links
from concelier_pipeline.formats.values.severities import from_cvss_object, severities_from_word
from concelier_pipeline.formats.values.weaknesses import weaknesses_in
from concelier_pipeline.model.observation import (
    Affected,
    Configuration,
    Exploitation,
    Link,
    Observation,
    Range,
    Severity,
    Statements,
    System,
    Weakness,
)
from concelier_pipeline.packages.identity.package import identify, identify_collection

_SYSTEMS: dict[str, System] = {"cvssV4_0": "cvssv4", "cvssV3_1": "cvssv3", "cvssV3_0": "cvssv3", "cvssV2_0": "cvssv2"}
_ENDS = ("lessThan", "lessThanOrEqual")
_VERSION_KEYS = ("version", "status", "versionType", *_ENDS)
# The keys under which CNAs put a severity word in the free-form `other` metric.
_WORD_KEYS = ("text", "value", "other", "severity")


def recognises(record: Json) -> bool:
    containers = record.get("containers")
    return (
        "cveMetadata" in record
        or record.get("dataType") == "CVE_RECORD"
        or (isinstance(containers, dict) and "cna" in containers)
    )


def admit(record: Json, _: Observation) -> None:
    check_major_version(record.get("dataVersion"), "dataVersion", "5")


def read(record: Json, source: str | None) -> Observation:
    fields = Fields()
    metadata = fields.child(record, "cveMetadata")
    advisory_id = required_cve(metadata, "cveId")
    rejected = (fields.text(metadata, "state") or "").upper() == "REJECTED"
    containers = fields.child(record, "containers")
    if not containers and not rejected:
        raise ValueError("`containers` is missing")
    cna = fields.child(containers, "cna")
    severities: list[Severity] = []
    affected: list[Affected] = []
    references: list[object] = []
    links: list[Link] = []
    weaknesses: list[Weakness] = []
    exploitation: list[Exploitation] = []
    configurations: list[Configuration] = []
    updates = []
    for role, container in [("CNA", cna), *(("ADP", adp) for adp in fields.children(containers, "adp"))]:
        provider = fields.child(container, "providerMetadata")
        scorer = one_line(fields.text(provider, "shortName") or fields.text(provider, "orgId")) or role
        severities += _severities(fields, container, scorer, role)
        products = read_products(fields, fields.children(container, "affected"))
        affected += products if role == "CNA" else [replace(entry, author=scorer) for entry in products]
        references += fields.items(container, "references")
        links += read_links(fields, fields.items(container, "references"), "tags", scorer)
        weaknesses += _weaknesses(fields, container, scorer, role)
        exploitation += _exploitation(fields, container, scorer)
        configurations += read_configurations(fields, container, "cpeApplicability")
        updates.append(fields.time(provider, "dateUpdated"))
    description = english(fields, cna, "rejectedReasons" if rejected else "descriptions")
    return Observation(
        source or "cve",
        advisory_id,
        "cve5",
        status="rejected" if rejected else "active",
        title=one_line(fields.text(cna, "title") or description),
        description=description,
        cna=fields.line(metadata, "assignerShortName") or fields.line(metadata, "assignerOrgId"),
        published_at=fields.time(metadata, "datePublished"),
        modified_at=fields.time(metadata, "dateUpdated") or max(filter(None, updates), default=None),
        withdrawn_at=fields.time(metadata, "dateRejected") if rejected else None,
        related=fields.ids(cna, "replacedBy"),
        general=Statements(
            tuple(dict.fromkeys(severities)),
            tuple(affected),
            fields.urls(references),
            tuple(dict.fromkeys(links)),
            tuple(dict.fromkeys(weaknesses)),
            tuple(dict.fromkeys(exploitation)),
            tuple(configurations),
        ),
        cve_tags=cve_tags(fields, [cna, *fields.children(containers, "adp")], english(fields, cna, "descriptions")),
        warnings=fields.warnings(),
    )


def cve_tags(fields: Fields, holders: list[Json], description: str | None) -> tuple[str, ...]:
    """Returns the sorted tags. Records from before there were tags mark a dispute in the description instead."""
    tags = {tag for holder in holders for tag in fields.texts(holder, "tags") if len(tag) <= MAX_TITLE_LENGTH}
    return tuple(sorted(tags | {"disputed"} if (description or "").startswith("** DISPUTED **") else tags))


def english(fields: Fields, parent: Json, key: str) -> str | None:
    """Returns the English text from a list of texts in several languages, or the first text if none is English."""
    texts = fields.children(parent, key)
    preferred = [text for text in texts if (fields.text(text, "lang") or "").lower().startswith("en")] or texts
    return fields.text(preferred[0], "value") if preferred else None


def read_products(fields: Fields, products: list[Json]) -> list[Affected]:
    return [entry for product in products if (entry := _product(fields, product))]


def _product(fields: Fields, product: Json) -> Affected | None:
    package_name = _unless_not_applicable(fields.text(product, "packageName"))
    name = package_name or _unless_not_applicable(fields.text(product, "product"))
    purl, collection = fields.text(product, "packageURL"), fields.text(product, "collectionURL")
    package = identify(None, None, purl) if purl else None
    if not package and collection and package_name:
        package = identify_collection(collection, package_name)
    cpes = tuple(dict.fromkeys(fields.texts(product, "cpes")))
    repo = fields.line(product, "repo")
    vendor = _unless_not_applicable(fields.line(product, "vendor"))
    faults = fields.faults
    ranges = tuple(span for stated in fields.children(product, "versions") if (span := _range(fields, stated, repo)))
    default_status = STATUSES.get(fields.text(product, "defaultStatus"), "unknown")
    # MITRE writes "n/a" throughout where it names no product.
    if not (name or package or cpes or any(_unless_not_applicable(span.events[0]["version"]) for span in ranges)):
        return None
    entry = Affected(
        package=name,
        purl=package.purl if package else None,
        key=package.key if package else None,
        release=package.release if package else "",
        cpes=cpes,
        ranges=ranges,
        default_status=default_status if fields.faults == faults else "unknown",
        vendor=vendor,
        repo=repo,
        partly_read=fields.faults != faults,
    )
    return with_intervals(entry)


def _unless_not_applicable(text: str | None) -> str | None:
    return None if text in ("n/a", "N/A") else text


def _range(fields: Fields, stated: Json, repo: str | None) -> Range | None:
    faults = fields.faults
    entry = {key: text for key in _VERSION_KEYS if key in stated and (text := fields.text(stated, key))}
    changes = [
        {key: text for key in ("at", "status") if (text := fields.text(change, key))}
        for change in fields.children(stated, "changes")
    ]
    if (
        fields.faults != faults
        or "version" not in entry
        # A range whose end cannot be read would be mistaken for a single version.
        or (not any(key in entry for key in _ENDS) and any(stated.get(key) is not None for key in _ENDS))
        or entry.get("status") not in STATUSES
        or any("at" not in change or change.get("status") not in STATUSES for change in changes)
    ):
        fields.warn("versions: dropped an entry that lacks a version, its end or a known status")
        return None
    return Range("CVE5", (entry, *changes), repo if entry.get("versionType") == "git" else None)


def _severities(fields: Fields, container: Json, scorer: str, role: str) -> list[Severity]:
    severities = []
    for metric in fields.children(container, "metrics"):
        for key, system in _SYSTEMS.items():
            if key in metric:
                severities += from_cvss_object(fields, system, fields.child(metric, key), scorer, role)
        if content := fields.child(fields.child(metric, "other"), "content"):
            for key in _WORD_KEYS:
                severities += severities_from_word(content.get(key), scorer, role)
    return severities


def _weaknesses(fields: Fields, container: Json, author: str, role: str) -> list[Weakness]:
    """Returns the container's CWE ids. Older records have no `cweId`, and name the CWE only in the description."""
    problems = fields.children(container, "problemTypes")
    stated = (description for problem in problems for description in fields.children(problem, "descriptions"))
    return weaknesses_in(
        (description.get("cweId") or description.get("description") for description in stated), author, role
    )


def _exploitation(fields: Fields, container: Json, author: str) -> list[Exploitation]:
    found = []
    for metric in fields.children(container, "metrics"):
        other = fields.child(metric, "other")
        kind, content = str(other.get("type")).lower(), fields.child(other, "content")
        if kind == "ssvc":
            found += ssvc.from_object(fields, content, author)
        elif kind == "kev":
            found.append(Exploitation("kev", author, fields.time(content, "dateAdded")))
    return found
