import pytest

from concelier_pipeline.model.observation import Range
from concelier_pipeline_tests.formats.samples import cause, cve5, cve5_product, observe, without


def test_a_whole_record():
    seen = observe(cve5())
    assert (seen.source, seen.title, seen.modified_at) == ("cve", "A flaw", "2099-03-01T10:00:00.000000Z")
    assert [(s.scorer, s.role, s.score, s.label) for s in seen.general.severities] == [
        ("quill", "CNA", 5.3, "MEDIUM"),
        ("second", "ADP", None, "important"),
    ]
    assert seen.general.references == ("https://example.org/a", "https://example.org/b")
    [entry] = seen.general.affected
    span = {"version": "1.0", "status": "affected", "versionType": "python", "lessThan": "3.0"}
    assert (entry.purl, entry.default_status) == ("pkg:pypi/quill-pad", "unaffected")
    assert entry.ranges == (Range("CVE5", (span, {"at": "2.5", "status": "unaffected"})),)


def test_a_package_url_comes_before_the_collection():
    [entry] = observe(cve5(affected=[cve5_product(packageURL="pkg:npm/pad")])).general.affected
    assert entry.purl == "pkg:npm/pad"


@pytest.mark.parametrize(
    "changes",
    [
        {"defaultStatus": None},
        {"versions": [{"version": "1.0"}]},
        {"versions": [{"version": "1.0", "status": "affected", "lessThan": 2.1}]},
        {"versions": [{"version": "1.0", "status": "affected", "lessThan": ""}]},
        {"versions": [{"version": "1.0", "status": "affected", "lessThan": "3", "changes": [{"at": "2"}]}]},
    ],
)
def test_what_is_unsaid_or_lost_is_unknown(changes):
    assert observe(cve5(affected=[cve5_product(**changes)])).general.affected[0].default_status == "unknown"


def test_a_placeholder_product_is_left_out():
    product = {"vendor": "n/a", "product": "n/a", "versions": [{"version": "n/a", "status": "affected"}]}
    assert observe(cve5(affected=[product])).general.affected == ()


def test_a_rejected_record():
    metadata = {"cveId": "CVE-2099-0001", "state": "REJECTED", "dateRejected": "2099-05-01T00:00:00Z"}
    cna = {"rejectedReasons": [{"lang": "en", "value": "A duplicate"}], "replacedBy": ["CVE-2099-0002"]}
    seen = observe({"cveMetadata": metadata, "containers": {"cna": cna}})
    assert (seen.status, seen.withdrawn_at, seen.title) == ("rejected", "2099-05-01T00:00:00.000000Z", "A duplicate")
    assert (seen.aliases, seen.related) == ((), ("CVE-2099-0002",))


def test_required_fields():
    assert "`cveId` is missing" in cause(without(cve5(), "cveMetadata"))
    assert "`containers` is missing" in cause(without(cve5(), "containers"))
    assert "must be a CVE id" in cause(cve5() | {"cveMetadata": {"cveId": "CVE-1"}})
