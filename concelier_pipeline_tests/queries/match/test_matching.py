import pytest

from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline_tests.support.matching import (
    cve_record,
    database,
    distro,
    finding,
    report,
    sides,
    vendor_statement,
    verdicts,
)
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, kev, osv

ONE, TWO = cve(1), cve(2)
WITHDRAWN = "2025-02-01T00:00:00Z"


def widget(advisory_id, *aliases, fixed="2.0.0", **fields):
    return osv(advisory_id, *aliases, package="widget", span=("0", fixed), **fields)


def at(version):
    return f"pkg:npm/widget@{version}"


def test_each_source_keeps_its_verdict_whatever_its_precedence(pipeline):
    pipeline.run(widget("GHSA-1", ONE), widget("ACME-1", ONE, fixed="3.0.0"))
    assert [verdicts(pipeline, at(v)) for v in ("1.0.0", "2.0.0", "3.0.0")] == [
        {ONE: "affected"},
        {ONE: "disputed"},
        {},
    ]
    assert [(c.source, c.verdict, c.fixed, c.decided_by) for c in finding(pipeline, at("2.0.0")).claims] == [
        ("ghsa", "unaffected", ("2.0.0",), "rank"),
        ("acme", "affected", ("3.0.0",), None),
    ]


def test_a_source_does_not_dispute_itself(embedded):
    embedded.run(widget("GHSA-1", ONE), widget("GHSA-2", ONE, fixed="3.0.0"))
    found = finding(embedded, at("2.5.0"))
    assert (found.verdict, sides(found)) == ("affected", {"GHSA-1": "unaffected", "GHSA-2": "affected"})


def test_withdrawn_and_rejected_records_give_no_verdict_or_band(embedded):
    everything = {"version": "0", "lessThan": "*", "status": "affected", "versionType": "semver"}
    embedded.run(
        widget("GHSA-1", ONE, vector=MEDIUM),
        widget("ACME-1", ONE, fixed="3.0.0", vector=CRITICAL, withdrawn=WITHDRAWN, upstream=[TWO]),
        cve_record(ONE, everything, state="REJECTED"),
        kev([2]),
    )
    found = finding(embedded, at("1.0.0"))
    assert (sides(found), found.band, found.known_exploited) == ({"GHSA-1": "affected"}, "medium", False)
    assert verdicts(embedded, at("2.5.0")) == {}


def test_what_cannot_be_evaluated_is_never_cleared(embedded):
    custom = {"version": "a", "lessThan": "b", "status": "affected", "versionType": "custom"}
    embedded.run(widget("GHSA-1", ONE), cve_record(ONE, custom))
    assert verdicts(embedded, at("1.0.0")) == {ONE: "affected"}
    found = finding(embedded, at("3.0.0"))
    assert (found.verdict, found.claims[1].reason) == ("unknown", "the source's version 'b' cannot be ordered")


def test_silence_neither_clears_nor_disputes(embedded):
    one_version = {"version": "1.0.0", "status": "affected"}
    embedded.run(widget("GHSA-1", ONE), cve_record(ONE, one_version), cve_record(TWO, one_version))
    assert verdicts(embedded, at("1.5.0")) == {ONE: "affected", TWO: "unknown"}
    assert verdicts(embedded, at("3.0.0")) == {TWO: "unknown"}


def test_unaffected_inside_a_product_is_shown_and_disputes_nothing(embedded):
    embedded.run(widget("GHSA-1", ONE), vendor_statement(at("1.0.0"), CVE_2099_0001="known_not_affected"))
    found = finding(embedded, at("1.0.0"))
    assert found.verdict == "affected"
    assert (found.claims[1].verdict, found.claims[1].limited_to) == ("unaffected", ("Quill Server",))


@pytest.mark.parametrize(("status", "expected"), [("known_not_affected", {}), ("fixed", {ONE: "unknown"})])
def test_a_vendor_s_fix_casts_doubt_on_other_builds_and_its_denial_does_not(embedded, status, expected):
    embedded.run(vendor_statement(at("1.1.0"), CVE_2099_0001=status))
    assert (verdicts(embedded, at("1.0.0")), verdicts(embedded, at("1.1.0"))) == (expected, {})


def test_a_bundle_gives_its_own_finding_only_where_its_flaws_give_none(pipeline):
    pipeline.run(widget("GHSA-1", ONE), widget("GHSA-2", TWO, fixed="1.0.0"), widget("GO-1", ONE, TWO, fixed="3.0.0"))
    assert verdicts(pipeline, at("1.5.0")) == {ONE: "affected"}
    assert verdicts(pipeline, at("2.5.0")) == {"GO-1": "affected"}
    assert verdicts(pipeline, at("3.0.0")) == {}


def test_a_bundle_speaks_for_a_flaw_of_which_nobody_else_does(embedded):
    embedded.run(widget("GHSA-1", ONE), widget("GO-1", ONE, TWO, fixed="3.0.0"))
    assert verdicts(embedded, at("1.0.0")) == {ONE: "affected", TWO: "affected"}
    assert verdicts(embedded, at("2.5.0")) == {TWO: "affected"}


def test_an_unknown_finding_does_not_hide_its_bundle_s_match(embedded):
    one_version = {"version": "1.0.0", "status": "affected"}
    embedded.run(
        cve_record(ONE, one_version), widget("GHSA-2", TWO), widget("GO-1", ONE, TWO, fixed="3.0.0", vector=CRITICAL)
    )
    found = finding(embedded, at("2.5.0"))
    assert (found.advisory_id, found.verdict, found.band) == (ONE, "unknown", "critical")
    assert [(claim.advisory_id, claim.verdict) for claim in found.bundles] == [("GO-1", "affected")]


def test_the_source_package_is_looked_up_and_releases_stay_apart(embedded):
    embedded.run(
        distro("DSA-1", "Debian:12", "quill", "2.0-1", ONE), distro("DSA-2", "Debian:11", "quill", "1.0-1", TWO)
    )
    binary = "pkg:deb/debian/libquill1@1.5-1?distro=debian-"
    assert verdicts(embedded, f"{binary}12&upstream=quill") == {ONE: "affected"}
    assert verdicts(embedded, f"{binary}11&upstream=quill") == {}
    assert verdicts(embedded, f"{binary}12") == {}


def test_bands_and_exploitation_come_through_upstream_at_any_depth(pipeline):
    pipeline.run(
        distro("USN-1", "Ubuntu:24.04", "quill", "2.0-1", upstream=["UBUNTU-1"], related=[TWO]),
        osv("UBUNTU-1", upstream=["ghsa-1", "USN-1"]),
        widget("GHSA-1", ONE, vector=MEDIUM),
        osv("GHSA-2", TWO, vector=CRITICAL),
        osv("ACME-1", vector=CRITICAL, upstream=[ONE]),
        kev([1]),
    )
    found = finding(pipeline, "pkg:deb/ubuntu/quill@1.0-1?distro=noble")
    assert (found.band, found.known_exploited, found.severities[0].advisory_id) == ("medium", True, "GHSA-1")
    assert (found.reaches("medium"), found.reaches("high")) == (True, False)
    # What lies downstream of a flaw does not rate it.
    assert finding(pipeline, at("1.0.0")).band == "medium"


def test_related_counts_for_errata_alone(embedded):
    embedded.run(
        distro("ALSA-1", "AlmaLinux:9", "quill", "2.0-1.el9", related=[ONE, TWO]),
        widget("ACME-1", related=[ONE]),
        osv("GHSA-1", ONE, vector=MEDIUM),
        kev([1]),
    )
    found = report(embedded, "pkg:rpm/almalinux/quill@1.0-1.el9").findings
    assert [(one.advisory_id, one.known_exploited, one.band) for one in found] == [
        (ONE, True, "medium"),
        (TWO, False, None),
    ]
    assert not finding(embedded, at("1.0.0")).known_exploited


def test_what_could_not_be_checked_is_listed(embedded):
    statement = vendor_statement("pkg:oci/named@1", CVE_2099_0002="known_affected")
    embedded.run_whole(widget("GHSA-1", ONE), statement, *database("GHSA-n", "npm"))
    uncovered = ["pkg:oci/other@1", "pkg:rpm/fedora/quill@1-1", "pkg:npm/widget", "pkg:npm/clean", "pkg:oci/named@1"]
    answer = report(embedded, *uncovered, "pkg:npm/clean@1.0.0")
    assert [one.component for one in answer.unchecked] == uncovered
    assert [(one.purl, one.verdict) for one in answer.findings] == [
        ("pkg:npm/widget", "unknown"),
        ("pkg:oci/named@1", "affected"),
    ]
    assert answer.checked == 1


def test_findings_follow_the_purls_as_asked_each_once(embedded):
    embedded.run(widget("GHSA-1", ONE))
    purls = [f"PKG:NPM/widget@1.0.{number}" for number in range(250, 0, -1)]
    assert [one.purl for one in report(embedded, *purls, *purls).findings] == purls


def test_text_that_is_no_purl_is_refused(embedded):
    embedded.run(widget("GHSA-1", ONE))
    with pytest.raises(UsageError, match="'widget' is not a purl"):
        report(embedded, at("1.0.0"), "widget")


def test_a_tenant_that_has_published_nothing_is_no_clean_bill(pipeline):
    pipeline.run()
    pipeline.ingest(widget("GHSA-1", ONE))
    for as_of in (None, "2999-01-01"):
        with pytest.raises(NotFoundError, match="published"):
            report(pipeline, at("1.0.0"), as_of=as_of)


def test_a_package_of_an_ecosystem_that_the_tenant_lacks_is_not_passed_as_clean(pipeline):
    pipeline.run_whole(*database("GHSA-n", "npm"))
    answer = report(pipeline, "pkg:npm/clean@1.0.0", "pkg:pypi/clean@1.0")
    assert [(one.component, "pypi" in one.reason) for one in answer.unchecked] == [("pkg:pypi/clean@1.0", True)]
    assert answer.checked == 1


def test_a_flaw_without_a_cve_beside_one_with_a_cve_is_still_found(pipeline):
    pipeline.run(vendor_statement(at("1.0.0"), CVE_2099_0001="known_not_affected", other="known_affected"))
    assert [(one.advisory_id, one.verdict) for one in report(pipeline, at("1.0.0")).findings] == [("QSA-1", "affected")]


def test_an_erratum_is_rated_by_the_word_in_its_title(embedded):
    embedded.run(widget("ALSA-2099:1", summary="Important: widget security update"), widget("GO-1", summary="Low: x"))
    assert [one.band for one in report(embedded, at("1.0.0")).findings] == ["high", None]
