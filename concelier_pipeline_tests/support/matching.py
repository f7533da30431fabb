"""Asking a test pipeline about purls, and records to ask about."""

import json

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.support.records import osv


def report(pipeline, *purls, as_of=None, sbom=None):
    with pipeline.store() as store:
        sboms = [read_sbom(json.dumps(sbom).encode(), "bom.json")] if sbom else []
        return match(catalog_of(store, as_of), pipeline.settings, purls, sboms)


def finding(pipeline, purl, as_of=None):
    [only] = report(pipeline, purl, as_of=as_of).findings
    return only


def verdicts(pipeline, purl, as_of=None):
    return {one.advisory_id: one.verdict for one in report(pipeline, purl, as_of=as_of).findings}


def sides(found):
    return {claim.advisory_id: claim.verdict for claim in found.claims}


def distro(advisory_id, ecosystem, name, fixed, *aliases, **fields):
    span = {"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": fixed}]}
    affected = [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": [span]}]
    return osv(advisory_id, *aliases, affected=affected, **fields)


def cve_record(cve_id, *versions, state="PUBLISHED"):
    """About the npm package `widget`, with no default status."""
    product = {"collectionURL": "https://npmjs.example", "packageName": "widget", "versions": list(versions)}
    return {
        "dataType": "CVE_RECORD",
        "dataVersion": "5.1",
        "cveMetadata": {"cveId": cve_id, "state": state},
        "containers": {"cna": {"affected": [product]}},
    }


def vendor_statement(purl, **status_by_cve):
    """A CSAF document about one build inside a product. CVEs are written `CVE_2099_0001`."""
    build = {"name": "build", "product_id": "build", "product_identification_helper": {"purl": purl}}
    inside = {"name": "build in the server", "product_id": "inside"}
    return {
        "document": {
            "csaf_version": "2.0",
            "publisher": {"namespace": "https://example.org"},
            "tracking": {"id": "QSA-1", "current_release_date": "2025-01-01T00:00:00Z"},
        },
        "product_tree": {
            "full_product_names": [build, {"name": "Quill Server", "product_id": "server"}],
            "relationships": [
                {"product_reference": "build", "relates_to_product_reference": "server", "full_product_name": inside}
            ],
        },
        "vulnerabilities": [
            {"product_status": {status: ["inside"]}} | ({"cve": name.replace("_", "-")} if "CVE" in name else {})
            for name, status in status_by_cve.items()
        ],
    }


def product_statuses(statuses_by_cve):
    """A CSAF document. Under each status stand pairs: a product's name or CPE, and the purl of a package in it."""
    pairs = sorted({pair for statuses in statuses_by_cve.values() for listed in statuses.values() for pair in listed})
    products = {name: {"name": name, "product_id": name} for pair in pairs for name in pair}
    relationships = []
    for product, purl in pairs:
        products[purl]["product_identification_helper"] = {"purl": purl}
        if product.startswith("cpe:"):
            products[product]["product_identification_helper"] = {"cpe": product}
        inside = {"name": f"{purl} in {product}", "product_id": f"{product}:{purl}"}
        relationships.append(
            {"product_reference": purl, "relates_to_product_reference": product, "full_product_name": inside}
        )
    return {
        "document": {
            "csaf_version": "2.0",
            "publisher": {"namespace": "https://example.org"},
            "tracking": {"id": "QSA-1", "current_release_date": "2025-01-01T00:00:00Z"},
        },
        "product_tree": {"full_product_names": list(products.values()), "relationships": relationships},
        "vulnerabilities": [
            {"cve": cve_id, "product_status": {status: list(map(":".join, of)) for status, of in statuses.items()}}
            for cve_id, statuses in statuses_by_cve.items()
        ],
    }


def database(prefix, ecosystem, **fields):
    """Makes a database to give to `run_whole`. Its records are about the packages `p0` to `p99`, each fixed in 2.0."""
    return [distro(f"{prefix}-{n}", ecosystem, f"p{n}", "2.0", **fields) for n in range(100)]


def entry(ecosystem, name, fixed=None, introduced="0", **fields):
    """For a record's `affected`."""
    events = [{"introduced": introduced}, *([{"fixed": fixed}] if fixed else [])]
    return {
        "package": {"ecosystem": ecosystem, "name": name},
        "ranges": [{"type": "ECOSYSTEM", "events": events}],
        **fields,
    }


def accusers(pipeline, purl):
    """The records that call it affected, and with a `?` those that cannot tell."""
    claims = (claim for found in report(pipeline, purl).findings for claim in found.claims)
    return {one.advisory_id + "?" * (one.verdict == "unknown") for one in claims if one.verdict != "unaffected"}
