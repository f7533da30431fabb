import pytest

from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, OTHER_HIGH, cve, kev, osv

A = cve(1)
WITHDRAWN = {"withdrawn": "2025-01-01T00:00:00Z"}
VERSION_4_LOW = "CVSS:4.0/AV:L/AC:H/AT:P/PR:H/UI:A/VC:L/VI:N/VA:N/SC:N/SI:N/SA:N"


def word(label):
    return {"database_specific": {"severity": label}}


@pytest.mark.parametrize(
    ("one", "other", "reasons"),
    [
        ({"vector": CRITICAL}, {"vector": MEDIUM}, {"severity", "cvss"}),
        ({"vector": HIGH}, {"vector": OTHER_HIGH}, {"cvss"}),
        ({"vector": HIGH}, {"vector": HIGH.replace("3.1", "3.0")}, set()),
        ({"vector": HIGH}, {"vector": "CVSS:3.1/A:N/I:N/C:H/S:U/UI:N/PR:N/AC:L/AV:N/E:U"}, set()),
        ({"vector": CRITICAL}, {"vector": VERSION_4_LOW}, set()),
        (word("MODERATE"), {"vector": MEDIUM}, set()),
        (word("Important"), word("HIGH"), set()),
        ({"vector": CRITICAL, **word("HIGH")}, {"vector": CRITICAL}, {"severity"}),
        ({"urls": ["https://example.org/a"]}, {"urls": ["https://example.org/b"]}, {"reference"}),
        ({"urls": ["https://example.org/a b"]}, {"urls": ["http://www.Example.org/A%20b/#top"]}, set()),
        ({"urls": ["https://example.org/a"]}, {"urls": ["https://nvd.nist.gov/vuln/detail/x"]}, set()),
        ({"urls": ["https://example.org/a"]}, {"urls": ["https://notcve.org/a"]}, {"reference"}),
        ({"vector": CRITICAL}, {"vector": MEDIUM, **WITHDRAWN}, {"status"}),
        (WITHDRAWN, WITHDRAWN, set()),
        ({"package": "widget"}, {"package": "widget", "span": ("0", "3.0.0")}, {"range"}),
        ({"package": "widget"}, {"package": "gadget", "span": ("0", "3.0.0")}, {"package"}),
    ],
)
def test_two_sources(embedded, one, other, reasons):
    embedded.run(osv("GHSA-a", A, **one), osv("PYSEC-1", A, **other))
    assert set(embedded.conflicts(A)) == {f"{reason}-disagree" for reason in reasons}


def test_a_conflict_has_sorted_values_and_says_who_said_which(pipeline):
    pipeline.run(osv("GHSA-a", A, vector=CRITICAL), osv("GO-1", A, vector=MEDIUM), osv("BIT-1", A, vector=CRITICAL))
    linkset = pipeline.show(A)
    assert linkset["conflicts"] == [
        {"field": "cvss", "reason": "cvss-disagree", "values": [f"5.3 {MEDIUM}", f"9.8 {CRITICAL}"]},
        {"field": "severity", "reason": "severity-disagree", "values": ["critical", "medium"]},
    ]
    said = [(claim["value"], claim["source"]) for claim in linkset["claims"] if claim["reason"] == "severity-disagree"]
    assert said == [("critical", "bit"), ("critical", "ghsa"), ("medium", "go")]


@pytest.mark.parametrize(("score", "reasons"), [(7.5, set()), (7.4, {"cvss-disagree"})])
def test_a_score_without_a_vector_is_compared_by_its_number(embedded, score, reasons):
    bare = {
        "advisoryId": "ACME-1",
        "source": "acme",
        "aliases": [A],
        "severities": [{"system": "cvssv3", "score": score}],
    }
    embedded.run(bare, osv("GHSA-a", A, vector=HIGH))
    assert set(embedded.conflicts(A)) == reasons


def test_a_withdrawn_duplicate_and_a_retired_conversion_raise_nothing(embedded):
    embedded.run(osv("GHSA-a", A), osv("GHSA-b", A, **WITHDRAWN), osv(A, **WITHDRAWN), osv("GO-1", A))
    assert embedded.conflicts(A) == {}


def test_the_notes_of_kev_are_no_list_of_references(embedded):
    catalogue = kev([1])
    catalogue["vulnerabilities"][0]["notes"] = "https://example.org/patch"
    embedded.run(catalogue, osv("GHSA-a", A, urls=["https://example.org/report"]))
    assert embedded.show(A)["knownExploited"]
    assert embedded.conflicts(A) == {}


def test_a_range_claim_names_only_the_records_that_make_it(embedded):
    narrow, wide = {"package": "widget"}, {"package": "widget", "span": ("0", "3.0.0")}
    embedded.run(osv("GHSA-a", A, **narrow), osv("GHSA-b", A, **wide), osv("GO-1", A, **narrow))
    claims = embedded.show(A)["claims"]
    assert [(claim["advisoryId"], claim["verdict"]) for claim in claims] == [
        ("GHSA-b", "affected"),
        ("GO-1", "unaffected"),
    ]
