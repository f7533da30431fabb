"""CSAF 2.0 advisories and VEX documents. Their vulnerabilities are separate flaws, so each is kept apart."""

from collections import defaultdict
from urllib.parse import urlsplit

from concelier_pipeline.formats.csaf_products import Product, read_products
from concelier_pipeline.formats.fields import (
    Fields,
    Json,
    check_id_count,
    checked_source,
    one_line,
    required_id,
    required_text,
    shown,
)
from concelier_pipeline.formats.severities import from_cvss_object, worded
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import (
    NO_CVE,
    Affected,
    Observation,
    ProductStatus,
    Range,
    Severity,
    Statements,
    System,
)

_SYSTEMS: dict[str, System] = {"cvss_v3": "cvssv3", "cvss_v2": "cvssv2"}
# `recommended` says nothing about status.
_STATUSES: dict[str, ProductStatus] = {
    "first_affected": "affected",
    "known_affected": "affected",
    "last_affected": "affected",
    "first_fixed": "fixed",
    "fixed": "fixed",
    "known_not_affected": "unaffected",
    "under_investigation": "unknown",
}


def recognises(record: Json) -> bool:
    document = record.get("document")
    return "product_tree" in record or (
        isinstance(document, dict) and ("csaf_version" in document or "tracking" in document)
    )


def admit(record: Json, _: Observation) -> None:
    if fault := _version_fault(record["document"]):
        raise ValueError(fault)


def _version_fault(document: Json) -> str | None:
    """CSAF 2.1 keeps scores, purls and relationships under other keys, which still change between its drafts."""
    version = document.get("csaf_version")
    if version is None or str(version).strip() in ("2", "2.0", "2.0.0"):
        return None
    return f"`csaf_version` is {shown(version)}, and only 2.0 is read; its scores and products would be lost"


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
    return Observation(
        source or _source_of(required_text(document.get("publisher"), "namespace")),
        advisory_id,
        "csaf",
        title=one_line(fields.text(document, "title")),
        published_at=fields.time(tracking, "initial_release_date"),
        modified_at=fields.time(tracking, "current_release_date"),
        aliases=tuple(cve for cve in flaws if cve != NO_CVE),
        general=Statements(
            severities=tuple(worded(fields.child(document, "aggregate_severity").get("text"))),
            references=fields.urls(fields.items(document, "references")),
        ),
        by_cve={cve: _statements(fields, flaws[cve], products) for cve in sorted(flaws)},
        warnings=fields.warnings(),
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


def _statements(fields: Fields, flaws: list[Json], products: dict[str, Product]) -> Statements:
    return Statements(
        tuple(dict.fromkeys(severity for flaw in flaws for severity in _severities(fields, flaw))),
        tuple(entry for flaw in flaws for entry in _affected(fields, flaw, products)),
        fields.urls(reference for flaw in flaws for reference in fields.items(flaw, "references")),
    )


def _severities(fields: Fields, flaw: Json) -> list[Severity]:
    severities = []
    for score in fields.children(flaw, "scores"):
        for key, system in _SYSTEMS.items():
            if key in score:
                severities += from_cvss_object(fields, system, fields.child(score, key))
    for threat in fields.children(flaw, "threats"):
        if threat.get("category") == "impact":
            severities += worded(threat.get("details"))
    return severities


def _affected(fields: Fields, flaw: Json, products: dict[str, Product]) -> list[Affected]:
    """One entry for each product, platform and status: Red Hat lists every build for every architecture."""
    stated = fields.child(flaw, "product_status")
    groups: dict[tuple[ProductStatus, str, str | None, str, bool], list[Product]] = defaultdict(list)
    for key, status in _STATUSES.items():
        for product_id in fields.texts(stated, key):
            if product := products.get(product_id.strip()):
                versioned = bool(product.version or product.version_range)
                groups[status, product.name, product.purl, product.release, versioned].append(product)
            else:
                fields.drop(key, product_id, "in the product tree")
    return [
        Affected(
            package=name,
            purl=purl,
            key=group[0].key,
            release=release,
            cpes=_distinct([product.cpe for product in group]),
            versions=_distinct([product.version for product in group]),
            ranges=tuple(
                Range("CSAF", ({"range": text},)) for text in _distinct([product.version_range for product in group])
            ),
            status=status,
            default_status="unknown",
        )
        for (status, name, purl, release, _), group in groups.items()
    ]


def _distinct(texts: list[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
