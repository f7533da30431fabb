"""Small invented upstream records."""

import json

CRITICAL = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"  # 9.8
HIGH = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N"  # 7.5
OTHER_HIGH = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H"  # 7.5
MEDIUM = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N"  # 5.3


def cve(number):
    return f"CVE-2099-{number:04}"


def osv(advisory_id, *aliases, day=1, vector=None, package=None, span=("0", "2.0.0"), urls=(), **fields):
    """`package` is an npm name, and `span` its introduced and fixed versions."""
    record = {"id": advisory_id, "modified": f"2025-01-{day:02}T00:00:00Z", "aliases": list(aliases)}
    # Without `affected` it would be a stub.
    record |= {"affected": [], **fields}
    if vector:
        record["severity"] = [{"type": f"CVSS_V{vector[5]}", "score": vector}]
    if package:
        events = [{word: version} for word, version in zip(("introduced", "fixed"), span, strict=False)]
        record["affected"] = [
            {"package": {"ecosystem": "npm", "name": package}, "ranges": [{"type": "SEMVER", "events": events}]}
        ]
    if urls:
        record["references"] = [{"type": "WEB", "url": url} for url in urls]
    return record


def denial(advisory_id, *aliases, **fields):
    """Returns a record that was withdrawn because there is no such flaw."""
    details = "This advisory has been withdrawn because it is not a vulnerability."
    return osv(advisory_id, *aliases, withdrawn="2025-01-01T00:00:00Z", details=details, **fields)


def kev(numbers, day=1):
    entries = [
        {
            "cveID": cve(number),
            "vendorProject": "Example",
            "product": "Widget",
            "vulnerabilityName": "Invented flaw",
            "dateAdded": "2025-01-01",
            "shortDescription": "Invented.",
            "requiredAction": "Upgrade.",
            "dueDate": "2025-02-01",
        }
        for number in numbers
    ]
    released = f"2025-01-{day:02}T00:00:00.0000Z"
    return {
        "catalogVersion": f"2025.01.{day:02}",
        "dateReleased": released,
        "count": len(entries),
        "vulnerabilities": entries,
    }


def write(folder, *records):
    """One file a record. Gives the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, record in enumerate(records):
        (folder / f"{number:05}.json").write_text(json.dumps(record))
    return folder


def epss_text(day, scores):
    """`scores` is by the number of a CVE. The percentile is half the score."""
    rows = [f"{cve(number)},{score:.5f},{score / 2:.5f}\n" for number, score in scores.items()]
    return f"#model_version:v2025.03.14,score_date:2025-06-{day:02}T12:55:00Z\ncve,epss,percentile\n" + "".join(rows)


def cve_record(number, *products, vector=None, cna="quill", **container):
    """Each product is a vendor, a name and its affected versions: a text, or an entry of `versions`."""
    affected = [
        {
            "vendor": vendor,
            "product": name,
            "versions": [
                {"status": "affected"} | ({"version": one} if isinstance(one, str) else one) for one in stated
            ],
        }
        for vendor, name, *stated in products
    ]
    metrics = [{"cvssV3_1": {"vectorString": vector}}] if vector else []
    own = {"providerMetadata": {"shortName": cna}, "affected": affected, "metrics": metrics} | container
    return {"cveMetadata": {"cveId": cve(number), "assignerShortName": cna}, "containers": {"cna": own}}


def cpe_match(name, vulnerable=True, **bounds):
    """`name` is a CPE from its part on. The bounds are named as in `EndExcluding="2.0"`."""
    criteria = ":".join(["cpe", "2.3", *name.split(":"), *["*"] * 11][:13])
    return {"vulnerable": vulnerable, "criteria": criteria} | {f"version{key}": text for key, text in bounds.items()}


def nvd_record(number, *matches, vector=None, **fields):
    scores = [{"source": "nvd@nist.gov", "type": "Primary", "cvssData": {"vectorString": vector}}] if vector else []
    return {
        "id": cve(number),
        "lastModified": "2025-01-01T00:00:00",
        "vulnStatus": "Analyzed",
        "metrics": {"cvssMetricV31": scores},
        "configurations": [{"nodes": [{"cpeMatch": list(matches)}]}] if matches else [],
    } | fields


def erratum(fixed_by_cve, version="2.0-1"):
    """A CSAF advisory. By CVE number, the names of the RPMs that it fixes."""
    names = dict.fromkeys(name for fixed in fixed_by_cve.values() for name in fixed)
    purls = {name: {"purl": f"pkg:rpm/redhat/{name}@{version}"} for name in names}
    return {
        "document": {"publisher": {"namespace": "https://example.org"}, "tracking": {"id": "QSA-1"}},
        "product_tree": {
            "full_product_names": [
                {"product_id": name, "name": name, "product_identification_helper": purls[name]} for name in names
            ]
        },
        "vulnerabilities": [
            {"cve": cve(number), "product_status": {"fixed": list(fixed)}} for number, fixed in fixed_by_cve.items()
        ],
    }
