"""The gate's rule, through the Python API."""

import msgspec
import pytest

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.model.accepted_risk import risk_of
from concelier_pipeline.model.times import now
from concelier_pipeline.model.watch import WatchedFinding
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

WIDGET, GADGET, CLEAN = "pkg:npm/widget@1.0.0", "pkg:npm/gadget@1.0.0", "pkg:npm/clean@1.0.0"
NO_FIX = ("0",)


def gate(*purls, fail_on="high", as_of=None, **options):
    return Advisories(as_of=as_of).match_report(purls, fail_on=fail_on, **options)["gate"]


def tripping(*purls, **options):
    return {found["advisoryId"]: found["cause"] for found in gate(*purls, **options)["findings"]}


def why_new(*purls, **options):
    return [found["newBecause"] for found in gate(*purls, watch="shop", only_new=True, **options)["findings"]]


@pytest.fixture
def watch(embedded, tmp_path):
    """Gives a function that makes these purls the SBOM of the watch `shop`, in a tenant with two flawed packages."""
    embedded.run_whole(
        osv("GHSA-1", cve(1), package="widget", vector=HIGH), osv("GHSA-2", cve(2), package="gadget", vector=HIGH)
    )

    def watching(*purls, run=True, **options):
        Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(*purls)), **options)
        return run and embedded.run()

    return watching


def test_each_threshold_and_option_counts_its_own_findings(embedded):
    embedded.run_whole(
        osv("GHSA-1", cve(1), package="widget", vector=MEDIUM),
        osv("GHSA-2", cve(2), package="widget", vector=CRITICAL, span=NO_FIX),
        osv("GHSA-3", cve(3), package="widget"),
        osv("GHSA-4", cve(4), package="widget", vector=MEDIUM),
        kev([1]),
    )
    assert Advisories().match_report(WIDGET)["gate"] is None
    assert tripping(WIDGET) == {cve(2): "band", cve(3): "unrated"}
    assert tripping(WIDGET, fail_on="exploited") == {cve(1): "exploited"}
    assert list(tripping(WIDGET, fail_on="critical, Exploited")) == [cve(1), cve(2), cve(3)]
    assert len(tripping(WIDGET, fail_on=["medium", "critical"])) == 4
    found = gate(WIDGET, only_fixable=True)
    assert [found[key] for key in ("passed", "exitStatus", "tripped", "unrated", "notFixable")] == [False, 4, 1, 1, 1]
    assert found["causes"] == ["tripped by 1 of the findings, 1 of them only because nobody has rated the flaw"]
    assert (gate(CLEAN)["passed"], gate(CLEAN)["exitStatus"], gate(CLEAN)["causes"]) == (True, 0, [])


@pytest.mark.parametrize("purl", ["pkg:npm/widget", "pkg:npm/widget@nightly"])
def test_only_fixable_counts_a_fix_that_cannot_be_compared_with_the_version(watch, purl):
    assert tripping(purl, CLEAN, only_fixable=True) == {cve(1): "band"}


def test_only_fixable_lets_no_malicious_package_through(embedded, watch):
    embedded.run(osv("MAL-2099-1", package="stealer", span=("0",)))
    assert tripping("pkg:npm/stealer@1.0.0", CLEAN, only_fixable=True) == {"MAL-2099-1": "unrated"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only_fixable": True}, "add --fail-on"),
        ({"only_new": True, "watch": "shop"}, "add --fail-on"),
        ({"allow_unchecked": True}, "add --fail-on"),
        ({"fail_on": "high", "only_new": True}, "add --watch"),
        ({"fail_on": ""}, "takes one of"),
    ],
)
def test_an_option_that_would_do_nothing_is_an_error(watch, options, cause):
    with pytest.raises(UsageError, match=cause):
        Advisories().match_report(CLEAN, **options)


def test_a_gate_on_exploitation_needs_the_kev_catalogue(embedded, watch):
    before = now()
    assert gate(CLEAN, fail_on="exploited", allow_unchecked=True)["exitStatus"] == 3
    embedded.run(kev([9]))
    assert gate(WIDGET, fail_on="exploited")["passed"]
    assert "holds no entry" in gate(WIDGET, fail_on="exploited", as_of=before)["causes"][0]
    broken = kev([9, 1], day=2)
    broken["vulnerabilities"][1]["cveID"] = "no id"
    embedded.run(broken)
    assert "was not read" in gate(WIDGET, fail_on="exploited")["causes"][0]


def test_a_watch_lends_its_judgments_its_product_and_its_sbom(embedded, watch, tmp_path):
    watch(WIDGET)
    before = now()
    vex = saved(tmp_path / "vex.json", openvex(statement(cve(1), "pkg:npm/shop@3.0.0", WIDGET)))
    watch(WIDGET, CLEAN, vex=vex, product="pkg:npm/shop@3.0.0", run=False)
    assert tripping(WIDGET, GADGET) == {cve(1): "band", cve(2): "band"}
    assert tripping(WIDGET, GADGET, watch="shop") == {cve(2): "band"}
    assert gate(watch="shop")["passed"]
    assert tripping(WIDGET, watch="shop", as_of=before) == {cve(1): "band"}
    assert tripping(watch="shop", as_of=before) == {cve(1): "band"}
    assert tripping(WIDGET, GADGET, watch="shop", as_of=before, only_new=True) == {cve(2): "band"}
    for name in ("other", ""):
        with pytest.raises(NotFoundError):
            gate(CLEAN, watch=name)


def test_a_match_of_a_watchs_own_sbom_is_the_watchs_report(watch):
    watch(WIDGET)
    report = Advisories().match_report(watch="shop")
    assert (report, report["sboms"][0]["file"]) == (Advisories().watch_report("shop"), "bom.json")


def test_a_bump_is_not_new_but_another_package_or_a_second_copy_is(watch):
    watch(WIDGET)
    found = gate("pkg:npm/widget@1.0.1?arch=any", watch="shop", only_new=True)
    assert (found["passed"], found["notNew"]) == (True, 1)
    assert why_new(WIDGET, GADGET) == ["it is not among the watch's stored findings"]
    [reason] = why_new(WIDGET, "pkg:npm/widget@0.5.0")
    assert "further version" in reason
    assert len(why_new("pkg:npm/widget@1.0.1", "pkg:npm/widget@0.5.0")) == 2
    assert gate(WIDGET, "pkg:pypi/quill@1", watch="shop", only_new=True)["exitStatus"] == 3


def test_everything_is_new_until_a_run_has_matched_the_watch(watch):
    watch(WIDGET, run=False)
    report = Advisories().match_report(watch="shop", fail_on="high", only_new=True)
    assert (report["gate"]["exitStatus"], "every finding counts as new" in report["notices"][0]) == (4, True)


def test_a_flaw_that_the_watch_has_just_lost_is_new_when_it_comes_back(watch):
    watch(WIDGET, GADGET)
    watch("pkg:npm/widget@2.0.0", "pkg:npm/gadget@1.0.1", run=False)
    assert tripping(WIDGET, GADGET, watch="shop", only_new=True) == {cve(1): "band"}


def test_what_the_watch_suppresses_is_new_where_it_is_open(watch, tmp_path):
    watch(WIDGET, vex=saved(tmp_path / "vex.json", openvex(statement(cve(1), WIDGET))))
    assert why_new(WIDGET) == []
    assert why_new("pkg:npm/widget@1.1.0") == ["it is suppressed in the watch, and open here"]


def test_an_acceptance_that_has_ended_stays_new_after_the_run_that_reopens_it(embedded, watch):
    watch(WIDGET)
    Advisories().accept(cve(1), WIDGET, why="Behind a proxy.", expires_at="2099-01-01", watch="shop")
    embedded.run()
    assert why_new(WIDGET) == []
    embedded.run(kev([1]))
    for purl in (WIDGET, "pkg:npm/widget@1.1.0"):
        [reason] = why_new(purl)
        assert "reopened" in reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (kev([3]), "exploited"),
        (osv("GHSA-3", cve(3), day=2, package="tool", vector=CRITICAL, span=NO_FIX), "rose from high to critical"),
        (osv("GHSA-3", cve(3), day=2, package="tool", span=NO_FIX), "now unrated"),
        (osv("GHSA-3", cve(3), day=2, package="tool", vector=HIGH), "a fix now exists"),
        (osv("GHSA-3", cve(3), day=2, package="tool", vector=MEDIUM, span=NO_FIX), None),
    ],
)
def test_a_finding_that_is_worse_than_the_stored_one_is_new(embedded, watch, change, reason):
    embedded.run(osv("GHSA-3", cve(3), package="tool", vector=HIGH, span=NO_FIX))
    watch("pkg:npm/tool@1.0.0")
    embedded.ingest(change)
    with embedded.open() as run:
        link_and_publish(run)
    assert [reason in found for found in why_new(fail_on="low")] == ([True] if reason else [])


def test_a_finding_that_the_last_release_stored_has_its_fix():
    stored = {"purl": WIDGET, "advisory_id": cve(1), "verdict": "affected", "fixed_in": ["2.0.0"]}
    assert risk_of(msgspec.convert(stored, WatchedFinding)).has_fix
