"""Whose ratings count for a flaw, and as whose."""

from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, osv

A, B = cve(1), cve(2)
VERSION_4 = "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N"


def scored_by(**vectors):
    metrics = [{"source": scorer, "cvssData": {"vectorString": vector}} for scorer, vector in vectors.items()]
    return samples.nvd(metrics={"cvssMetricV31": metrics})


def scorers(pipeline):
    claims = pipeline.show(A)["claims"]
    return [(one["value"], one["source"], one["scorer"]) for one in claims if one["reason"] == "severity-disagree"]


def bands(pipeline, purl):
    return {one.advisory_id: one.band for one in report(pipeline, purl).findings}


def test_the_scorers_in_one_record_can_disagree(embedded):
    embedded.run(scored_by(quill=MEDIUM, nist=CRITICAL, third=HIGH))
    assert embedded.conflicts(A) == {
        "cvss-disagree": [f"5.3 {MEDIUM}", f"7.5 {HIGH}", f"9.8 {CRITICAL}"],
        "severity-disagree": ["critical", "high", "medium"],
    }
    assert scorers(embedded) == [("critical", "nvd", "nist"), ("high", "nvd", "third"), ("medium", "nvd", "quill")]


def test_a_relayed_score_is_one_value_with_two_claims(embedded):
    own = samples.cve5(metrics=[{"cvssV3_1": {"vectorString": MEDIUM}}])
    del own["containers"]["adp"]
    embedded.run(own, scored_by(quill=MEDIUM, nist=CRITICAL))
    assert embedded.conflicts(A)["cvss-disagree"] == [f"5.3 {MEDIUM}", f"9.8 {CRITICAL}"]
    assert scorers(embedded) == [("critical", "nvd", "nist"), ("medium", "cve", "quill"), ("medium", "nvd", "quill")]


def test_a_repaired_vector_and_one_with_optional_metrics_agree_with_the_plain_one(embedded):
    vectors = {"GHSA-plain": VERSION_4, "GO-repaired": f"{VERSION_4}/", "PYSEC-optional": f"{VERSION_4}/E:P/MAV:X"}
    embedded.run([osv(name, A, vector=vector) for name, vector in vectors.items()])
    assert [one["score"] for one in embedded.show(A)["normalized"]["severities"]] == [9.3] * 3
    assert embedded.conflicts(A) == {}


def test_an_unreadable_vector_costs_only_its_score(embedded):
    cut_short = {"vector": HIGH[:18], "package": "widget"}
    embedded.run(osv("GHSA-a", A, **cut_short), osv("GO-1", A, vector=HIGH), osv("GHSA-b", B, **cut_short))
    assert bands(embedded, "pkg:npm/widget@1.0.0") == {A: "high", B: None}
    assert embedded.conflicts(A) == {}


def test_a_document_about_two_cves_lends_neither_its_own_rating_nor_one_cves_score_to_the_other(embedded):
    # The sample is rated "Critical" as a whole, and scores A alone, with 9.8.
    embedded.run(samples.csaf(), osv("GHSA-b", B, vector=MEDIUM))
    bundled = {one["advisoryId"]: one["bundle"] for one in embedded.show(B)["members"]}
    assert bundled == {"GHSA-b": False, "QSA-2099:1": True}
    scores = [[one["score"] for one in embedded.show(flaw)["normalized"]["severities"]] for flaw in (A, B)]
    assert scores == [[9.8], [5.3]]
    # Its own word for A, "Important", does not fit that score.
    assert (embedded.conflicts(A), embedded.conflicts(B)) == ({"severity-disagree": ["critical", "high"]}, {})


def test_flaws_that_one_advisory_bridges_keep_their_own_ratings(embedded):
    embedded.run(
        osv("GHSA-a", A, vector=CRITICAL, package="widget"),
        osv("GHSA-b", B, vector=MEDIUM, package="widget"),
        osv("GO-1", A, B, "GHSA-a", "GHSA-b", package="widget"),
    )
    assert bands(embedded, "pkg:npm/widget@1.0.0") == {A: "critical", B: "medium"}
    assert embedded.conflicts(A) == embedded.conflicts(B) == {}
