"""Files that hold no advisory, and files that hold theirs in a wrapper."""

import json

import pytest

from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline_tests.formats.samples import cve5, osv, read

GITHUB = {"ghsa_id": "GHSA-2222-3333-4444", "cve_id": None, "vulnerabilities": [{"package": {"name": "pad"}}]}
STUB = {"id": "GHSA-2222-3333-4444", "modified": "2025-01-01T00:00:00Z"}


def named(content, name="saved.json"):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return read_file(InputFile(name, data, root=name))


@pytest.mark.parametrize(
    ("content", "seems"),
    [
        (GITHUB, "GitHub's API"),
        ([GITHUB, GITHUB], "GitHub's API"),
        ([{}, GITHUB], "GitHub's API"),
        ({"value": [GITHUB], "Count": 1}, "GitHub's API"),
        ({"SchemaVersion": 2, "Results": []}, "scanner's report (Trivy)"),
        ({"matches": [], "source": {}}, "scanner's report (Grype)"),
        ({"results": [{"packages": [{"vulnerabilities": [osv()]}]}]}, "scanner's report (OSV-Scanner)"),
        ({"message": "API rate limit exceeded", "documentation_url": "x"}, "API error: 'API rate limit exceeded'"),
        ({"code": 5, "message": "Bug not found."}, "API error"),
        ({"errors": [{"message": "Bad credentials"}]}, "API error"),
        ({"bomFormat": "CycloneDX"}, "an SBOM"),
        ({"results": [{"vulns": [STUB]}, {}]}, "only ids and dates"),
        ({"vulns": [STUB]}, "only ids and dates"),
        ([STUB, STUB], "only ids and dates"),
        ({"advisories": [osv()]}, "its keys are 'advisories'"),
        (b'<?xml version="1.0"?><cvrfdoc/>', "XML"),
        (b"null", "not an advisory"),
    ],
)
def test_a_named_file_with_no_advisory_is_rejected_with_what_it_seems_to_be(content, seems):
    reading = named(content)
    [rejection] = reading.rejections
    assert (reading.records, rejection.name) == ([], "saved.json")
    assert seems in rejection.cause


def test_the_go_index_and_an_advisory_in_markdown_are_rejected_when_named():
    assert "index" in named([STUB | {"aliases": ["CVE-2099-0001"]}], "db/index/vulns.json").rejections[0].cause
    assert named(b'```toml\n[advisory]\nid = "RUSTSEC-2099-0001"\n```', "RUSTSEC-2099-0001.md").rejections


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", []), ("a.json", {}), ("a.json", {"vulns": []}), ("a.jsonl", b""), ("in/README.md", b"# Read me: [")],
)
def test_an_empty_list_or_a_readme_is_only_named(name, content):
    reading = named(content, name)
    assert (reading.rejections, reading.skip.kind) == ([], "harmless")


@pytest.mark.parametrize(
    "content",
    [
        {"vulns": [osv(), cve5()], "next_page_token": "x"},
        {"cveRecords": [osv(), cve5()], "totalCount": 2},
        json.dumps({"value": [osv(), cve5()], "Count": 2}).encode("utf-16"),
        b"\n".join(
            json.dumps(reply).encode() for reply in ({"vulns": [osv()]}, {}, {"vulns": []}, {"vulns": [cve5()]})
        ),
    ],
)
def test_a_wrapper_gives_the_records_that_it_holds(content):
    assert read(content) == read([osv(), cve5()])
