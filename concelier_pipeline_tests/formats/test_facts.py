"""Descriptions, CWEs, the CNA, typed links and exploitation, from each format that has them."""

import pytest

from concelier_pipeline.model.observation import Exploitation, Link, Weakness
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.formats.samples import observe

DAY = "2099-04-01T00:00:00.000000Z"
SSVC = {"timestamp": "2099-04-01T00:00:00Z", "options": [{"Exploitation": "PoC"}, {"Technical Impact": "total"}]}


def cwes(record):
    return [one.cwe for one in observe(record).everything().weaknesses]


def test_osv():
    fix = {"type": "FIX", "url": "https://example.org/fix"}
    found = observe(samples.osv(references=[fix, fix | {"type": "WEB"}]))
    assert (found.description, found.ecosystems) == ("It hands its input to eval.", ("PyPI",))
    assert found.general.links == (Link(fix["url"], ("fix",)), Link(fix["url"], ("web",)))
    assert cwes(samples.osv()) == ["CWE-94"]
    assert cwes(samples.osv(database_specific={"CWE": {"id": "CWE-121", "desc": "Overflow"}})) == ["CWE-121"]
    notice = samples.osv_entry({"introduced": "0"}, database_specific={"cwes": [{"cweId": "CWE-506"}]})
    assert cwes(samples.osv(affected=[notice], database_specific={})) == ["CWE-506"]


def test_cve5_keeps_each_containers_author():
    record = samples.cve5(references=[{"url": "https://example.org/a", "tags": ["patch"]}])
    record["containers"]["adp"][0] |= {
        "problemTypes": [{"descriptions": [{"description": "CWE-020 Improper input"}, {"description": "n/a"}]}],
        "metrics": [
            {"other": {"type": "ssvc", "content": SSVC}},
            {"other": {"type": "kev", "content": {"dateAdded": "2099-04-01"}}},
        ],
    }
    found = observe(record)
    assert (found.cna, found.description, found.ecosystems, found.warnings) == ("quill", "A flaw", ("PyPI",), ())
    assert found.general.weaknesses == (Weakness("CWE-94", "quill", "CNA"), Weakness("CWE-20", "second", "ADP"))
    assert found.general.links[:2] == (
        Link("https://example.org/a", ("patch",), "quill"),
        Link("https://example.org/a", (), "second"),
    )
    assert found.general.exploitation == (
        Exploitation("ssvc", "second", DAY, exploitation="poc", technical_impact="total"),
        Exploitation("kev", "second", DAY),
    )


def test_nvd():
    decision = {"timestamp": "2099-04-01T00:00:00Z", "options": [{"automatable": "no"}, {"technicalImpact": "partial"}]}
    stated = [{"value": "CWE-79"}, {"value": "NVD-CWE-noinfo"}]
    found = observe(
        samples.nvd(
            sourceIdentifier="cna@example.org",
            weaknesses=[{"source": "nvd@nist.gov", "type": "Primary", "description": stated}],
            references=[{"url": "https://example.org/a", "source": "cna@example.org", "tags": ["Vendor Advisory"]}],
            metrics={"ssvcV203": [{"source": "adp@example.org", "ssvcData": decision}]},
            cisaExploitAdd="2099-04-01",
            cisaActionDue="2099-04-01",
        )
    )
    assert (found.cna, found.general.weaknesses) == (
        "cna@example.org",
        (Weakness("CWE-79", "nvd@nist.gov", "Primary"),),
    )
    assert found.general.links == (Link("https://example.org/a", ("vendor-advisory",), "cna@example.org"),)
    assert found.general.exploitation == (
        Exploitation("ssvc", "adp@example.org", DAY, automatable="no", technical_impact="partial"),
        Exploitation("kev", date=DAY, due_date=DAY),
    )


@pytest.mark.parametrize(("stated", "known"), [("Known", True), ("Unknown", False), (None, None)])
def test_kev(stated, known):
    [entry] = observe(samples.kev(knownRansomwareCampaignUse=stated)).general.exploitation
    assert (entry.date, entry.due_date[:10], entry.known_ransomware) == (DAY, "2099-04-22", known)
    assert cwes(samples.kev()) == ["CWE-94"]


def test_csaf_keeps_each_flaws_own():
    record = samples.csaf(notes=[{"category": "summary", "text": "Two of them."}])
    record["vulnerabilities"][0]["title"] = "CVE-2099-0001 "
    record["vulnerabilities"][1] |= {
        "title": "pad: overflow",
        "notes": [
            {"category": "summary", "text": "pad: overflow"},
            {"category": "description", "text": "It writes too far."},
            {"category": "details", "text": "SSVCv2/E:A/A:Y/T:P/2099-04-01T00:00:00Z/"},
        ],
    }
    found = observe(record)
    first, second = found.by_cve["CVE-2099-0001"], found.by_cve["CVE-2099-0002"]
    assert found.description == "Two of them."
    assert (first.title, first.weaknesses) == ("The pad runs what it is given.", (Weakness("CWE-94"),))
    assert (second.title, second.description, second.weaknesses) == ("pad: overflow", "It writes too far.", ())
    assert second.exploitation == (Exploitation("ssvc", "", DAY, "active", "yes", "partial"),)


def test_a_native_record_is_told_of_a_mistyped_cwe():
    found = observe(samples.lnm(description="Text.", cwes=["cwe-79", "XSS"]))
    assert (found.description, found.general.weaknesses) == ("Text.", (Weakness("CWE-79"),))
    assert found.warnings == ("cwes: dropped 'XSS', which is not a CWE id such as CWE-79",)
