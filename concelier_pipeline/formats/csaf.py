"""Reads CSAF 2.0 advisories and VEX documents.

The vulnerabilities of one document are separate flaws, so the statements about each CVE are kept apart.
"""

from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from concelier_pipeline.formats.csaf_products import RED_HAT_RPM, CsafProduct, read_products
from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.formats.values import ssvc
from concelier_pipeline.formats.values.fields import (
    Fields,
    Json,
    check_id_count,
    checked_source,
    one_line,
    quoted,
    required_id,
    required_text,
)
from concelier_pipeline.formats.values.links import read_links
from concelier_pipeline.formats.values.severities import from_cvss_object, severities_from_word
from concelier_pipeline.formats.values.weaknesses import weaknesses_in
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.interval import ProductStatus
from concelier_pipeline.model.observation import (
    NO_CVE,
    Affected,
    Exploitation,
    Observation,
    Range,
    Severity,
    Statements,
    System,
)

_SYSTEMS: dict[str, System] = {"cvss_v3": "cvssv3", "cvss_v2": "cvssv2"}
# The list `recommended` is left out, because it does not say whether a product is affected.
_STATUSES: dict[str, ProductStatus] = {
    "first_affected": "affected",
    "known_affected": "affected",
    "last_affected": "affected",
    "first_fixed": "fixed",
    "fixed": "fixed",
    "known_not_affected": "unaffected",
    "under_investigation": "unknown",
}


class _ProductGroup(NamedTuple):
    status: ProductStatus
    name: str
    purl: str | None
    release: str
    stream: str | None
    severities: tuple[Severity, ...]
    versioned: bool


# A cache of the entries made so far, by product group and product ids. Most flaws of one document have the same
# entries, so the flaws share these objects.
_Entries = dict[tuple[_ProductGroup, tuple[str, ...]], list[Affected]]


def recognises(record: Json) -> bool:
    document = record.get("document")
    return "product_tree" in record or (
        isinstance(document, dict) and ("csaf_version" in document or "tracking" in document)
    )


def admit(record: Json, _: Observation) -> None:
    if fault := _version_fault(record["document"]):
        raise ValueError(fault)


def _version_fault(document: Json) -> str | None:
    """Returns an error message if the document's version is not 2.0.

    CSAF 2.1 keeps scores, purls and relationships under other keys, which still change between its drafts.
    """
    version = document.get("csaf_version")
    if version is None or str(version).strip() in ("2", "2.0", "2.0.0"):
        return None
    return f"`csaf_version` is {quoted(version)}, and only 2.0 is read; its scores and products would be lost"


def read(record: Json, source: str | None) -> Observation:
    fields = Fields()
    document = fields.child(record, "document")
    tracking = document.get("tracking")
    if not isinstance(tracking, dict):
        raise ValueError("`document.tracking` is missing")
    advisory_id = required_id(tracking, "id")
    if fault := _version_fault(document):
        fields.warn(fault)
    sharing = fields.text(fields.child(fields.child(document, "distribution"), "tlp"), "label") or ""
    if sharing.upper() in ("RED", "AMBER", "AMBER+STRICT"):
        fields.warn(f"the document is marked TLP:{sharing.upper()}, which restricts who may see it")
    flaws = _flaws_by_cve(fields, record)
    products = read_products(fields, fields.child(record, "product_tree"))
    entries: _Entries = {}
    return Observation(
        source or _source_of(required_text(document.get("publisher"), "namespace")),
        advisory_id,
        "csaf",
        title=fields.line(document, "title"),
        description=description_of(fields, [document]),
        published_at=fields.time(tracking, "initial_release_date"),
        modified_at=fields.time(tracking, "current_release_date"),
        aliases=tuple(cve for cve in flaws if cve != NO_CVE),
        general=Statements(
            severities=tuple(severities_from_word(fields.child(document, "aggregate_severity").get("text"))),
            references=fields.urls(fields.items(document, "references")),
            links=tuple(dict.fromkeys(read_links(fields, fields.items(document, "references"), "category"))),
        ),
        by_cve={cve: _statements(fields, flaws[cve], products, entries) for cve in sorted(flaws)},
        warnings=fields.warnings(),
        # The document's own links are its publisher's boilerplate. The links of each flaw still count as citations.
        cites_sources=False,
    )


def _source_of(namespace: str) -> str:
    host = urlsplit(namespace if "//" in namespace else f"//{namespace}").hostname
    return checked_source(f"csaf-{host.removeprefix('www.')}" if host else namespace)


def _flaws_by_cve(fields: Fields, record: Json) -> dict[str, list[Json]]:
    vulnerabilities = fields.children(record, "vulnerabilities")
    check_id_count(len(vulnerabilities), "vulnerabilities")
    flaws = defaultdict(list)
    for flaw in vulnerabilities:
        cve = fields.text(flaw, "cve") or NO_CVE
        if cve and not is_cve(cve):
            fields.drop("cve", cve, "a CVE id")
            cve = NO_CVE
        flaws[fold(cve)].append(flaw)
    return flaws


def _statements(fields: Fields, flaws: list[Json], products: dict[str, CsafProduct], entries: _Entries) -> Statements:
    severities: list[Severity] = []
    affected: list[Affected] = []
    for flaw in flaws:
        ratings = _ratings(fields, flaw)
        severities += [severity for rated_as, _ in ratings for severity in rated_as]
        affected += _affected(fields, flaw, products, _severities_by_product(ratings), entries)
    references = [reference for flaw in flaws for reference in fields.items(flaw, "references")]
    return Statements(
        severities=tuple(dict.fromkeys(severities)),
        affected=tuple(affected),
        references=fields.urls(references),
        links=tuple(dict.fromkeys(read_links(fields, references, "category"))),
        weaknesses=tuple(weaknesses_in(fields.child(flaw, "cwe").get("id") for flaw in flaws)),
        exploitation=tuple(dict.fromkeys(sign for flaw in flaws for sign in exploitation_of(fields, flaw))),
        title=title_of(fields, flaws[0]),
        description=description_of(fields, flaws),
    )


def _ratings(fields: Fields, flaw: Json) -> list[tuple[list[Severity], list[str]]]:
    """Returns each CVSS score and each impact word of the flaw, with the ids of the products that it rates."""
    ratings = []
    for score in fields.children(flaw, "scores"):
        for key, system in _SYSTEMS.items():
            if key in score:
                ratings.append(
                    (from_cvss_object(fields, system, fields.child(score, key)), fields.texts(score, "products"))
                )
    for threat in fields.children(flaw, "threats"):
        if threat.get("category") == "impact":
            ratings.append((severities_from_word(threat.get("details")), fields.texts(threat, "product_ids")))
    return ratings


def _severities_by_product(ratings: list[tuple[list[Severity], list[str]]]) -> dict[str, tuple[Severity, ...]]:
    """Maps each product id to the severities that are specific to the product.

    Impact words are always included. Scores are included only if the flaw has several different CVSS 3 scores,
    because a single score rates the flaw as a whole.
    """
    scores = {severity for severities, _ in ratings for severity in severities if severity.system == "cvssv3"}
    by_product: dict[str, dict[Severity, None]] = defaultdict(dict)
    for severities, product_ids in ratings:
        specific = dict.fromkeys(severity for severity in severities if severity.system == "label" or len(scores) > 1)
        for product_id in product_ids if specific else ():
            by_product[product_id.strip()] |= specific
    return {product_id: tuple(specific) for product_id, specific in by_product.items()}


def _affected(
    fields: Fields,
    flaw: Json,
    products: dict[str, CsafProduct],
    rated: dict[str, tuple[Severity, ...]],
    entries: _Entries,
) -> list[Affected]:
    """Returns one entry for each product, platform and status.

    Products are grouped because Red Hat lists every build for every architecture.
    """
    stated = fields.child(flaw, "product_status")
    groups: dict[_ProductGroup, list[str]] = defaultdict(list)
    for key, status in _STATUSES.items():
        for product_id in map(str.strip, fields.texts(stated, key)):
            if product := products.get(product_id):
                severities = rated.get(product_id, ()) if product.key else ()
                versioned = bool(product.version or product.version_range)
                groups[
                    _ProductGroup(
                        status, product.name, product.purl, product.release, product.stream, severities, versioned
                    )
                ].append(product_id)
            else:
                fields.drop(key, product_id, "in the product tree")
    affected = []
    for group, ids in groups.items():
        if (cache_key := (group, tuple(ids))) not in entries:
            entry = _entry(group, [products[product_id] for product_id in ids])
            entries[cache_key] = list(map(with_intervals, _apply_red_hat_rules(entry)))
        affected += entries[cache_key]
    return affected


def _entry(group: _ProductGroup, members: list[CsafProduct]) -> Affected:
    spans = _distinct([product.version_range for product in members])
    return Affected(
        package=group.name,
        purl=group.purl,
        key=members[0].key,
        release=group.release,
        cpes=_distinct([product.cpe for product in members]),
        versions=_distinct([product.version for product in members]),
        ranges=tuple(Range("CSAF", ({"range": text},)) for text in spans),
        status=group.status,
        default_status="unknown",
        severities=group.severities,
        streams=(group.stream,) if group.stream else (),
    )


def _apply_red_hat_rules(entry: Affected) -> list[Affected]:
    """Applies Red Hat's guide for scanners to an entry for one of Red Hat's RPMs.

    Builds that are older than a fixed build are affected, and an entry without a version covers all versions.
    """
    if not (entry.key or "").startswith(RED_HAT_RPM) or entry.ranges:
        return [entry]
    if entry.status == "fixed" and entry.versions:
        spans = (Range("ECOSYSTEM", ({"introduced": "0"}, {"fixed": fix})) for fix in entry.versions)
        return [
            replace(entry, versions=(), ranges=(span,), status="affected", default_status="unaffected")
            for span in spans
        ]
    # A subpackage that an erratum calls unaffected never had the flaw, whichever build it lists.
    if entry.status == "unaffected" or (entry.status == "affected" and not entry.versions):
        return [replace(entry, default_status=entry.status)]
    return [entry]


def _distinct(texts: list[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _notes(fields: Fields, parent: Json, category: str) -> list[str]:
    notes = (note for note in fields.children(parent, "notes") if note.get("category") == category)
    return [text for note in notes if (text := fields.text(note, "text"))]


def description_of(fields: Fields, parents: list[Json]) -> str | None:
    """Joins the `description` notes, as Red Hat writes them, or else the `summary` notes, as CISA and Siemens do."""
    texts = (
        text
        for parent in parents
        for text in _notes(fields, parent, "description") or _notes(fields, parent, "summary")
    )
    return "\n\n".join(dict.fromkeys(texts)) or None


def title_of(fields: Fields, flaw: Json) -> str | None:
    """Returns the flaw's title. Many flaws have none, or only their CVE id, and then a note or the CWE name is used."""
    stated = fields.text(flaw, "title")
    titles = [stated] if stated and not is_cve(stated) else []
    titles += [*_notes(fields, flaw, "summary"), *_notes(fields, flaw, "description")]
    return one_line(titles[0]) if titles else fields.line(fields.child(flaw, "cwe"), "name")


def exploitation_of(fields: Fields, flaw: Json) -> list[Exploitation]:
    found = [sign for text in _notes(fields, flaw, "details") for sign in ssvc.from_vector(fields, text)]
    for threat in fields.children(flaw, "threats"):
        # Red Hat reports a KEV listing as a link to CISA's catalogue.
        if threat.get("category") == "exploit_status" and "known-exploited" in (fields.text(threat, "details") or ""):
            found.append(Exploitation("kev", date=fields.time(threat, "date")))
    return found
