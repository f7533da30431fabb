"""However a record states a flaw, the finding has the right verdict and says what it rests on."""

import pytest

from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.matching import entry, finding, product_statuses, report, verdicts
from concelier_pipeline_tests.support.records import cve, osv

ONE, TWO = cve(1), cve(2)


def affected_among(pipeline, package, versions):
    found = report(pipeline, *(f"{package}@{version}" for version in versions.split())).findings
    assert all(one.verdict == "affected" for one in found)
    return " ".join(one.purl.rpartition("@")[2] for one in found)


def test_a_range_with_no_fix_disputes_a_fixed_one_and_comes_after_it(embedded):
    # By name alone the open range would come first.
    embedded.run(osv("GHSA-1", ONE, package="widget", span=("0",)), osv("GO-1", ONE, package="widget"))
    assert verdicts(embedded, "pkg:npm/widget@1.0.0") == {ONE: "affected"}
    found = finding(embedded, "pkg:npm/widget@2.0.0")
    assert (found.verdict, found.conflicts) == ("disputed", ("range-disagree",))
    assert [(claim.advisory_id, claim.verdict, claim.decided_by) for claim in found.claims] == [
        ("GO-1", "unaffected", "range"),
        ("GHSA-1", "affected", None),
    ]


def test_a_list_of_versions_with_no_range_clears_all_others(embedded):
    embedded.run(osv("PYSEC-1", affected=[entry("PyPI", "heron", ranges=[], versions=["7.5"])]))
    assert affected_among(embedded, "pkg:pypi/heron", "7.4 7.5 7.6") == "7.5"


def test_malware_is_in_every_version_or_in_those_listed_whatever_was_first_reported(embedded):
    everything = osv("MAL-1", package="herron", span=("0",))
    first_report = {"malicious-packages-origins": [{"ranges": everything["affected"][0]["ranges"]}]}
    listed = entry("npm", "heron", ranges=[], versions=["99.0.0"])
    embedded.run(everything, osv("MAL-2", affected=[listed], database_specific=first_report))
    assert affected_among(embedded, "pkg:npm/herron", "0.0.0-0 99.0.0") == "0.0.0-0 99.0.0"
    assert affected_among(embedded, "pkg:npm/heron", "0.0.0-0 99.0.0") == "99.0.0"


def test_a_library_inside_a_product_is_found_with_that_product_and_its_fix(embedded):
    old, new = (("Quill Server", f"pkg:npm/widget@{version}") for version in ("1.0.0", "1.0.1"))
    embedded.run(
        product_statuses({ONE: {"known_affected": [old], "fixed": [new]}, TWO: {"known_not_affected": [old, new]}})
    )
    found = finding(embedded, "pkg:npm/widget@1.0.0")
    assert (found.advisory_id, found.verdict) == (ONE, "affected")
    assert [(claim.limited_to, claim.fixed) for claim in found.claims] == [(("Quill Server",), ("1.0.1",))]
    assert verdicts(embedded, "pkg:npm/widget@1.0.1") == {}


def test_a_vendors_purl_with_no_version_means_every_build_of_that_release_alone(embedded):
    el8, el9 = ((f"cpe:/o:redhat:enterprise_linux:{n}", "pkg:rpm/redhat/heron?arch=src") for n in (8, 9))
    embedded.run_whole(product_statuses({ONE: {"known_not_affected": [el8], "known_affected": [el9]}}))
    assert affected_among(embedded, "pkg:rpm/redhat/heron", "1-1.el8 1-1.el9 7-1.el9") == "1-1.el9 7-1.el9"
    assert report(embedded, "pkg:rpm/redhat/heron@1-1.el8").checked == 1


@pytest.mark.parametrize(
    "mark",
    [{"tags": ["disputed"]}, {"descriptions": [{"lang": "en", "value": "** DISPUTED ** A flaw"}]}],
    ids=["a tag", "the description"],
)
def test_a_cve_record_that_is_marked_as_disputed_still_gives_its_finding_and_says_so(embedded, mark):
    embedded.run(samples.cve5(**mark))
    found = finding(embedded, "pkg:pypi/quill-pad@2.0")
    assert (found.verdict, found.cve_status) == ("affected", "disputed")
