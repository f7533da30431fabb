"""Builds the example documents. Every database, package, product and id in them is invented.

Each row of `history.csv` is one commit, which adds a record or revises the earlier record with the same id.
"""

import csv
from importlib.resources import files
from typing import Any, NamedTuple

_VECTORS = {
    "critical": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H",
    "high": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N",
    "medium": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N",
}

_SHOP = {"http": "1.4.0", "images": "3.2.0", "log": "1.0.0", "templates": "2.1.0", "yaml": "5.0.0"}
# The packages of each product, by the product's name and version.
PRODUCTS = {
    ("shop", "1.0"): _SHOP,
    ("shop", "1.1"): _SHOP | {"templates": "2.3.0"},
    ("billing", "4.2"): {"log": "1.0.0", "mail": "2.4.0", "yaml": "5.1.0"},
}

KEV_CATALOGUE = {
    "title": "An invented catalogue of known exploited vulnerabilities",
    "catalogVersion": "2024.12.20",
    "dateReleased": "2024-12-20T12:00:00Z",
    "count": 1,
    "vulnerabilities": [
        {
            "cveID": "CVE-2099-1011",
            "vendorProject": "Example",
            "product": "example-yaml",
            "vulnerabilityName": "A tag can read local files",
            "dateAdded": "2024-12-20",
        }
    ],
}


class ExampleRevision(NamedTuple):
    database: str
    at: str
    record: dict[str, Any]


def revisions() -> list[ExampleRevision]:
    """Returns every revision of every example record, oldest first."""
    published: dict[str, str] = {}
    history = []
    for row in csv.DictReader((files(__package__) / "history.csv").read_text().splitlines()):
        at = f"{row['day']}T12:00:00Z"
        record = _osv_record(row, published.setdefault(row["id"], at), at)
        history.append(ExampleRevision(row["id"].partition("-")[0].lower(), at, record))
    return history


def _osv_record(row: dict[str, str], published: str, modified: str) -> dict[str, Any]:
    name = f"example-{row['package']}"
    events = [{bound: row[bound]} for bound in ("introduced", "fixed") if row[bound]]
    fix = {"type": "FIX", "url": f"https://git.example/example/{name}/commit/{row['commit']}"}
    return {
        "id": row["id"],
        "published": published,
        "modified": modified,
        "aliases": [f"CVE-2099-{row['cve']}"] if row["cve"] else [],
        "summary": row["summary"],
        "severity": [{"type": "CVSS_V3", "score": _VECTORS[row["band"]]}],
        "affected": [
            {"package": {"ecosystem": "PyPI", "name": name}, "ranges": [{"type": "ECOSYSTEM", "events": events}]}
        ],
        "references": [fix] if row["commit"] else [],
    }


def sbom(product: str, version: str) -> dict[str, Any]:
    """Returns the CycloneDX SBOM of one of `PRODUCTS`."""
    components = [
        {"type": "library", "name": f"example-{name}", "version": used, "purl": f"pkg:pypi/example-{name}@{used}"}
        for name, used in PRODUCTS[product, version].items()
    ]
    subject = {"type": "application", "name": product, "version": version}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "metadata": {"component": subject},
        "components": components,
    }
