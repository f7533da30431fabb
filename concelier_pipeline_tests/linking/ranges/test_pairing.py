"""Products of CVE and NVD records, set against packages."""

import pytest
from msgspec.structs import replace

from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.stages.checks.paired_claims import members_support_claims
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.linksets import built, naming
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.records import cpe_match, cve, cve_record, nvd_record, osv

A = cve(1)


def ghsa(*spans, name="widget", **fields):
    entries = [osv("x", package=name, span=span)["affected"][0] for span in spans]
    return osv("GHSA-a", A, affected=entries, **fields)


def disputed(pipeline):
    claims = [one for one in pipeline.show(A)["claims"] if one.get("product")]
    return [(one["value"].rpartition("@")[2], one["verdict"]) for one in claims]


BRANCHES = [("0", "1.2.5"), ("1.3.0", "1.3.2")]


@pytest.mark.parametrize(
    ("stated", "spans", "expected"),
    [
        (["< 4.0.0"], [("0", "4.0.2")], [("4.0.0", "unaffected")]),
        (["prior to v4.0.3"], [("0", "4.0.2")], [("4.0.2", "affected")]),
        (["<= 4.0.2"], [("0", "4.0.2")], [("4.0.2", "affected")]),
        (
            [{"version": "unspecified", "lessThan": "4.0.1", "versionType": "custom"}],
            [("0", "4.0.2")],
            [("4.0.1", "unaffected")],
        ),
        (["< 1.2.4", ">= 1.3.0, < 1.3.2"], BRANCHES, [("1.2.4", "unaffected")]),
        # The same fix, whatever the start; and a last known version below the fix.
        (["< 4.0.2"], [("3.0.0", "4.0.2")], []),
        (["<= 4.0.0"], [("0", "4.0.2")], []),
        (["< 4.0.2-rc1"], [("0", "4.0.2")], []),
        # One side names one branch only.
        (["< 1.3.2"], BRANCHES, []),
        (["< 1.2.5"], BRANCHES, []),
        ([">= 1.3.0, < 1.3.2"], BRANCHES, []),
        (["< 1.2.5", ">= 1.3.0, < 1.3.2"], [("0", "1.3.2")], []),
        (["< 1.2.5", ">= 1.3.0, < 1.3.2"], [("0", "1.4.0")], []),
        # Another numbering, and versions that cannot all be read.
        (["< 2023.1"], [("0", "4.0.2")], []),
        (["< 4.0.0", "the nightly builds"], [("0", "4.0.2")], []),
        ([", 4.0.2"], [("0", "4.0.2")], []),
    ],
)
def test_only_a_contested_fix_is_a_dispute(embedded, stated, spans, expected):
    embedded.run(ghsa(*spans), cve_record(1, ("Quill", "Widget", *stated)))
    assert disputed(embedded) == expected
    assert [one["evidence"] for one in embedded.show(A)["pairings"]] == [["the same name"]]


@pytest.mark.parametrize(
    ("match", "evidence", "expected"),
    [
        (cpe_match("a:quill:widget", EndExcluding="4.0.0"), ["the same name"], [("4.0.0", "unaffected")]),
        (
            cpe_match("a:quill:widget:4.0.2:-:*:*:*:node.js"),
            ["the same name", "the target software node.js"],
            [("4.0.2", "affected")],
        ),
        (cpe_match("a:quill:widget:4.0.2:rc1"), ["the same name"], []),
        (cpe_match("a:quill:widget"), ["the same name"], []),
        (cpe_match("a:quill:widget:*:*:*:*:*:python", EndExcluding="4.0.0"), None, []),
        (cpe_match("a:quill:widget", vulnerable=False, EndExcluding="4.0.0"), None, []),
        (cpe_match("a:quill:server", EndExcluding="4.0.0"), None, []),
    ],
)
def test_nvds_products(embedded, match, evidence, expected):
    embedded.run(ghsa(("0", "4.0.2")), nvd_record(1, match))
    assert disputed(embedded) == expected
    assert [one["evidence"] for one in embedded.show(A)["pairings"]] == [evidence] * bool(evidence)


@pytest.mark.parametrize(("stated", "pairs"), [(">= 3.0.0, < 4.0.1", True), ("< 4.0.1", False)])
def test_a_repository_pairs_only_with_a_version_that_both_name(embedded, stated, pairs):
    links = [{"type": "PACKAGE", "url": "https://github.com/Quill/tools"}]
    embedded.run(ghsa(("3.0.0", "4.0.2"), references=links), cve_record(1, ("quill", "tools", stated)))
    found = [one["evidence"] for one in embedded.show(A)["pairings"]]
    assert found == [["the repository quill/tools", "the version 3.0.0"]] * pairs


def test_dot_net_is_not_a_package_named_net(embedded):
    embedded.run(osv("GHSA-a", A, package="net"), cve_record(1, ("Quill", ".NET", "< 2.1.0")))
    assert not embedded.show(A).get("pairings")


def test_an_adps_copy_of_the_cnas_product_is_not_compared(embedded):
    record = cve_record(1, ("Quill", "Widget", "< 4.0.2"))
    copy = cve_record(1, ("quill", "widget", "<= 4.0.2"), cna="second")["containers"]["cna"]
    record["containers"]["adp"] = [copy]
    embedded.run(ghsa(("0", "4.0.2")), record)
    assert disputed(embedded) == []
    record["containers"]["cna"]["affected"][0]["versions"][0]["version"] = "<= latest"
    embedded.run(record)
    assert disputed(embedded) == []
    record["containers"]["cna"]["affected"] = []
    embedded.run(record)
    assert [one.get("scorer") for one in embedded.show(A)["claims"] if one.get("product")] == ["second"]


def test_a_pairing_shows_its_evidence_and_never_changes_a_match(pipeline):
    pipeline.run(ghsa(("0", "4.0.2")), cve_record(1, ("Quill", "Widget", "< 4.0.0")))
    assert verdicts(pipeline, "pkg:npm/widget@4.0.0") == {A: "affected"}
    page = concelier("show", A).stdout
    assert "pkg:npm/widget 4.0.0 ghsa cve (as Quill Widget)" in " ".join(page.split())
    assert "cve's Quill Widget is pkg:npm/widget, by the same name" in page
    assert pipeline.faults() == {}


def test_the_check_refuses_claims_that_the_records_do_not_make(embedded):
    embedded.run(ghsa(("0", "4.0.2")), cve_record(1, ("Quill", "Widget", "< 4.0.0")))
    with embedded.store() as store:
        linkset = unpack_linkset(store.find(LINKSETS)[0].body)
        members = {m.observation_id: m for m in scoped_members(linkset, load_observations(store, linkset.observations))}
    claims, other = list(linkset.claims), {"affected": "unaffected", "unaffected": "affected"}
    assert members_support_claims(claims, members)
    for wrong in (
        [replace(claim, verdict=other[claim.verdict]) for claim in claims],
        [replace(claim, value="pkg:npm/widget@4.0.1") for claim in claims],
        [replace(claim, product=claim.product and "Gadget") for claim in claims],
        claims[:1],
    ):
        assert not members_support_claims(wrong, members)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (["< 0.35", "< 0.42", "< 0.62"], []),
        (["< 0.62"], []),
        (["< 0.33"], [("0.33", "unaffected")]),
    ],
)
def test_the_bounds_of_a_projects_other_packages_are_not_compared(stated, expected):
    fixes = {"ink": "0.35.0", "ink-core": "0.62.0", "ink-transport": "0.42.0"}
    entries = [naming("x", "crates.io", name, fix)["affected"][0] for name, fix in fixes.items()]
    claims = built(osv("GHSA-a", A, affected=entries), cve_record(1, ("Quill", "Ink", *stated))).linkset.claims
    assert [(claim.disputed_version.version, claim.verdict) for claim in claims if claim.product] == expected
