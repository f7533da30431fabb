"""One small invented record of each format."""

import json

from concelier_pipeline.formats.reader import derive, read_file
from concelier_pipeline.model.reading import InputFile

CRITICAL = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"
MEDIUM = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N"


def read(content, name="input.json", source=None):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return read_file(InputFile(name, data), source)


def observe(record):
    reading = read(record)
    assert reading.rejections == []
    [found] = reading.records
    assert derive(found.upstream, found.observation.source) == found.observation
    return found.observation


def cause(content, name="input.json"):
    reading = read(content, name)
    assert reading.records == []
    [rejection] = reading.rejections
    return rejection.cause


def without(record, key):
    return {name: value for name, value in record.items() if name != key}


def osv(**changes):
    return {
        "id": "GHSA-2222-3333-4444",
        "modified": "2099-03-01T10:00:00Z",
        "published": "2099-02-01T12:00:00+02:00",
        "summary": "Quillpad évaluates its input",
        "details": "It hands its input to eval.",
        "aliases": ["CVE-2099-0001"],
        "severity": [{"type": "CVSS_V3", "score": CRITICAL}],
        "affected": [osv_entry({"introduced": "0"}, {"fixed": "1.10"})],
        "references": [{"type": "WEB", "url": "https://example.org/a"}],
        "database_specific": {"severity": "CRITICAL", "github_reviewed": True, "cwe_ids": ["CWE-94"]},
    } | changes


def osv_entry(*events, **changes):
    return {
        "package": {"ecosystem": "PyPI", "name": "Quill_Pad"},
        "ranges": [{"type": "ECOSYSTEM", "events": list(events)}],
        "versions": ["1.0"],
    } | changes


def cve5_product(**changes):
    span = {"version": "1.0", "lessThan": "3.0", "versionType": "python", "status": "affected"}
    return {
        "collectionURL": "https://pypi.example",
        "packageName": "quill-pad",
        "defaultStatus": "unaffected",
        "versions": [span | {"changes": [{"at": "2.5", "status": "unaffected"}]}],
    } | changes


def cve5(**cna):
    return {
        "dataType": "CVE_RECORD",
        "cveMetadata": {
            "cveId": "CVE-2099-0001",
            "state": "PUBLISHED",
            "dateUpdated": "2099-03-01T10:00:00",
            "assignerShortName": "quill",
        },
        "containers": {
            "cna": {
                "providerMetadata": {"shortName": "quill"},
                "descriptions": [{"lang": "de", "value": "Ein Fehler"}, {"lang": "en-US", "value": "A flaw"}],
                "problemTypes": [{"descriptions": [{"cweId": "CWE-94", "description": "Not quite CWE-95"}]}],
                "affected": [cve5_product()],
                "metrics": [{"cvssV3_1": {"vectorString": MEDIUM, "baseScore": 5.3, "baseSeverity": "MEDIUM"}}],
                "references": [{"url": "https://example.org/a"}],
            }
            | cna,
            "adp": [
                {
                    "providerMetadata": {"shortName": "second"},
                    "metrics": [{"other": {"type": "rating", "content": {"text": "important"}}}],
                    "references": [{"url": "https://example.org/a"}, {"url": "https://example.org/b"}],
                }
            ],
        },
    }


def nvd(**changes):
    matches = [
        {"vulnerable": True, "criteria": "cpe:2.3:a:quill:pad\\:x:*:*:*:*:*:*:*:*", "versionEndExcluding": "2.0"},
        {"vulnerable": True, "criteria": "cpe:2.3:a:quill:pad\\:x:2.1:*:*:*:*:*:*:*"},
        {"vulnerable": False, "criteria": "cpe:2.3:o:other:system:-:*:*:*:*:*:*:*"},
    ]
    old = {"vectorString": "AV:N/AC:L/Au:N/C:P/I:P/A:P", "baseScore": 7.5}
    return {
        "id": "CVE-2099-0001",
        "lastModified": "2099-03-01T10:00:00.000",
        "vulnStatus": "Analyzed",
        "descriptions": [{"lang": "en", "value": "A flaw"}],
        "metrics": {
            "cvssMetricV31": [
                {"source": "cna@example.org", "type": "Secondary", "cvssData": {"vectorString": MEDIUM}},
                {"source": "nvd@nist.gov", "type": "Primary", "cvssData": {"vectorString": CRITICAL}},
            ],
            "cvssMetricV2": [{"source": "nvd@nist.gov", "type": "Primary", "cvssData": old, "baseSeverity": "HIGH"}],
            "ssvcV203": [{"source": "adp@example.org"}],
        },
        "configurations": [{"nodes": [{"cpeMatch": matches}]}],
        "affected": [{"source": "cna@example.org", "affectedData": [cve5_product()]}],
        "references": [{"url": "https://example.org/a"}, {"url": "https://example.org/a"}],
    } | changes


def nvd_page(*records):
    return {"resultsPerPage": len(records), "format": "NVD_CVE", "vulnerabilities": [{"cve": r} for r in records]}


def kev(**changes):
    return {
        "cveID": "CVE-2099-0001",
        "vendorProject": "Quill ",
        "product": "Pad",
        "vulnerabilityName": "Quill Pad Code Injection",
        "dateAdded": "2099-04-01",
        "dueDate": "2099-04-22",
        "knownRansomwareCampaignUse": "Known",
        "cwes": ["CWE-94"],
        "notes": "See the vendor's page (https://example.org/a). ; https://example.org/b,https://example.org/c",
    } | changes


def kev_catalogue(*entries, **changes):
    header = {"catalogVersion": "2099.04.01", "dateReleased": "2099-04-01T17:00:00.1234Z", "count": len(entries)}
    return header | {"vulnerabilities": list(entries)} | changes


def csaf(**document):
    def build(name, purl):
        product = {"name": name, "product_id": name, "product_identification_helper": {"purl": purl}}
        return {"category": "product_version", "name": name, "product": product}

    def on_server(name):
        return {
            "product_reference": name,
            "relates_to_product_reference": "server",
            "full_product_name": {"name": f"{name} on the server", "product_id": f"server:{name}"},
        }

    old = {"category": "product_version_range", "name": "<4.2", "product": {"name": "Panel <4.2", "product_id": "old"}}
    branches = [
        build("x86", "pkg:rpm/quill/pad@1.1-1?arch=x86_64&epoch=2"),
        build("arm", "pkg:rpm/quill/pad@1.1-1?arch=aarch64&epoch=2"),
        {"category": "product_name", "name": "Panel", "branches": [old]},
    ]
    return {
        "document": {
            "csaf_version": "2.0",
            "title": "Two flaws",
            "publisher": {"namespace": "https://WWW.Example.org/psirt"},
            "tracking": {"id": "QSA-2099:1", "current_release_date": "2099-03-01T10:00:00Z"},
            "aggregate_severity": {"text": "Critical"},
            "references": [{"url": "https://example.org/qsa"}],
        }
        | document,
        "product_tree": {
            "branches": [{"category": "vendor", "name": "Quill", "branches": branches}],
            "full_product_names": [{"name": "Quill Server 3", "product_id": "server"}],
            "relationships": [on_server("x86"), on_server("arm")],
        },
        "vulnerabilities": [
            {
                "cve": "CVE-2099-0001",
                "cwe": {"id": "CWE-94", "name": "Code Injection"},
                "notes": [{"category": "summary", "text": "The pad runs what it is given."}],
                "product_status": {"fixed": ["server:x86", "server:arm"], "recommended": ["old"]},
                "scores": [{"cvss_v3": {"vectorString": CRITICAL, "baseScore": 9.8}}] * 2,
                "threats": [{"category": "impact", "details": "Important"}, {"category": "impact", "details": "Bad"}],
                "references": [{"url": "https://example.org/a"}],
            },
            {"cve": "cve-2099-0002", "product_status": {"known_not_affected": ["server:x86"]}},
            {"product_status": {"known_affected": ["old"]}},
        ],
    }


def lnm(**changes):
    span = {"type": "SEMVER", "events": [{"introduced": "1.0.0"}, {"fixed": "1.4.0"}]}
    return {
        "advisoryId": "QUILL-2099-1",
        "source": "quill",
        "aliases": ["CVE-2099-0001"],
        "confidence": 0.8,
        "severities": [{"system": "cvssv3", "score": 9.8, "vector": CRITICAL}, {"system": "label", "label": "high"}],
        "affected": [{"purl": "pkg:npm/quillpad", "ranges": [span]}],
        "references": ["https://example.org/a"],
        "provenance": {"source": "quill", "fetch_time": "2099-11-20T00:00:00Z", "collector": "quill-feed"},
    } | changes


EVERY_FORMAT = (osv, cve5, nvd, csaf, kev, lnm)
