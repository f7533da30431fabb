"""Every statement that the cases make about matching, from their files to the findings."""

import json
import re

import pytest

from concelier_pipeline_tests.support.matching import finding, report, sides, verdicts
from concelier_pipeline_tests.support.paths import shared

REED = {
    "0.0.0-20200101000000-111111111111": "affected",
    "0.0.0-20210304050607-abcdef012345": None,
    "0.0.0-20220101000000-222222222222": None,
    "0.30.0": None,
}
ONE_RUN = {
    "bad-and-unusual-cvss-vectors": {f"npm/clover{name}": {"1.0.0": "affected"} for name in ("fmt", "lex", "parse")},
    "go-pseudo-version-introduced-zero": {
        "golang/example.org/reedcrypt": REED | {f"v{version}": verdict for version, verdict in REED.items()}
    },
    "last-affected-and-exact-versions": {
        "pypi/larkcsv": dict.fromkeys(["1.0", "1.4", "2.0"], "affected") | dict.fromkeys(["0.9", "1.4.1", "2.1"]),
        "pypi/larkxml": {"3.1": "affected", "3.0": None, "3.2": None},
        "pypi/larkyaml": {"5.2": "affected", "5.1": None, "5.3": None},
    },
    "npm-scope-and-go-case": {
        "npm/mergekit": {"1.0.0": None},
        "golang/example.org/BrambleCorp/AuthKit/v2": {"v2.0.0": None},
    },
    "open-range-versus-fixed": {
        "pypi/wrencors": {"4.0.0": "affected", "5.0.0": "disputed"},
        "pypi/wrentemp": {"2.9": "affected", "3.1": "unknown"},
    },
    "rpm-epoch-qualifier": {
        "rpm/almalinux/otterlinkd": {
            "2.6.0-1.el9?epoch=1": None,
            "1:2.6.0-1.el9": None,
            "2.4.0-2.el9?epoch=1": "affected",
            "9.0.0-1.el9?epoch=0": "affected",
            "1.0.0-1.el9?epoch=2": None,
            "2.6.0-1.el9": "unknown",
        }
    },
}


@pytest.fixture
def run(embedded):
    return lambda case, **options: embedded.run(shared(f"cases/{case}"), **options)


@pytest.mark.parametrize("case", ONE_RUN)
def test_verdicts(embedded, run, case):
    run(case)
    expected = {f"pkg:{name}@{v}": verdict for name, own in ONE_RUN[case].items() for v, verdict in own.items()}
    answer = report(embedded, *expected)
    assert [(one.purl, one.verdict) for one in answer.findings] == [pair for pair in expected.items() if pair[1]]
    assert answer.checked + len(answer.unchecked) == len(expected)


def test_last_affected_is_no_fix(embedded, run):
    run("last-affected-and-exact-versions")
    assert [claim.fixed for claim in finding(embedded, "pkg:pypi/larkcsv@1.4").claims] == [()]


def test_spellings_of_a_scope_and_of_a_go_module(embedded, run):
    run("npm-scope-and-go-case")
    for name in ("%40bramblecorp/mergekit", "@bramblecorp/mergekit", "%40bramblecorp%2Fmergekit"):
        found = finding(embedded, purl := f"pkg:npm/{name}@1.0.0")
        assert (found.purl, found.package) == (purl, "pkg:npm/%40bramblecorp/mergekit")
        assert sides(found) == {"OSV-2099-1401": "affected"}
    module = "pkg:golang/example.org/BrambleCorp/AuthKit"
    for spelling in (module, module.lower()):
        found = finding(embedded, f"{spelling}@v1.2.0")
        assert (found.package, sides(found)) == (module, {"GO-2099-1402": "affected"})
        assert found.claims[0].case_folded == (spelling != module)


def test_an_open_range_against_a_fix(embedded, run):
    run("open-range-versus-fixed")
    assert [claim.verdict for claim in finding(embedded, "pkg:pypi/wrencors@4.0.0").claims] == ["affected"] * 2
    found = finding(embedded, "pkg:pypi/wrencors@5.0.0")
    assert [(claim.advisory_id, claim.verdict, claim.decided_by) for claim in found.claims] == [
        ("GHSA-xxxx-xx2g-xx23", "unaffected", "range"),
        ("PYSEC-2099-1001", "affected", None),
    ]
    assert "range-disagree" in embedded.conflicts(found.advisory_id)
    assert "above the last known affected bound, <= 2.9" in finding(embedded, "pkg:pypi/wrentemp@3.1").claims[0].reason


def test_a_missing_epoch_is_named(embedded, run):
    run("rpm-epoch-qualifier")
    assert "no epoch" in finding(embedded, "pkg:rpm/almalinux/otterlinkd@2.6.0-1.el9").claims[0].reason


def test_a_library_inside_a_product(embedded, run):
    run("csaf-relationships-two-cves")
    found = finding(embedded, "pkg:npm/sedgelib@1.0.0")
    assert (found.advisory_id, found.verdict) == ("CVE-2099-25001", "affected")
    assert [(claim.limited_to, claim.fixed) for claim in found.claims] == [(("Sedge Server 3",), ("1.1.0",))]
    assert verdicts(embedded, "pkg:npm/sedgelib@1.1.0") == {}


def test_distributions_reach_their_flaws(embedded, run):
    run("distro-alias-upstream-related")
    both = dict.fromkeys(["CVE-2099-12001", "CVE-2099-12002"], "affected")
    assert verdicts(embedded, "pkg:deb/debian/libtarnwick@0.1-1") == both
    assert verdicts(embedded, "pkg:deb/ubuntu/libtarnwick@1.1.0-2?distro=noble") == both


def test_a_bridging_advisory_adds_no_third_finding(embedded, run):
    run("one-advisory-bridges-two-cves")
    found = report(embedded, "pkg:golang/example.org/quillfetch@v0.0.1").findings
    assert {one.advisory_id: one.band for one in found} == {"CVE-2099-11001": "critical", "CVE-2099-11002": "medium"}


def test_a_kev_entry_is_removed(embedded, run):
    for step, exploited in (("step1", True), ("step2", False)):
        run(f"kev-entry-removed/{step}")
        [package] = embedded.show("GHSA-xxxx-xx35-xx23")["normalized"]["purls"]
        found = finding(embedded, f"{package}@1.0.0")
        assert (found.advisory_id, found.verdict, found.known_exploited) == ("CVE-2099-33012", "affected", exploited)


def test_a_partial_download_hides_nothing(embedded, run):
    for step in ("step1", "step2"):
        run(f"partial-download-mass-delete/{step}", feed="pypa", snapshot=True)
        assert finding(embedded, "pkg:pypi/teaselib-12@1.0.0").verdict == "affected"


def test_a_deleted_record_no_longer_matches(embedded, run):
    for step, count in (("step1", 1), ("step2", 0), ("step1", 1)):
        run(f"record-deleted-upstream/{step}", feed="pypa", snapshot=True)
        assert len(verdicts(embedded, "pkg:pypi/rushlib-12@1.0.0")) == count


def test_a_duplicate_is_withdrawn(embedded, run):
    run("withdrawn-duplicate/step1")
    assert finding(embedded, "pkg:npm/pebblequeue@4.5.0").verdict == "affected"
    run("withdrawn-duplicate/step2")
    assert verdicts(embedded, "pkg:npm/pebblequeue@4.5.0") == {}
    assert sides(finding(embedded, "pkg:npm/pebblequeue@4.0.0")) == {"GHSA-xxxx-xx27-xx23": "affected"}


ROW = re.compile(r"^\| `(pkg:[^`]+)` \| ([^|]+) \|", re.MULTILINE)


def test_every_case_that_has_a_table_of_purls(embedded):
    cases = [file.parent for file in shared("cases").glob("*/expected.md") if ROW.search(file.read_text())]
    assert len(cases) >= 16
    for case in cases:
        tenant = embedded.another()
        tenant.run(case / "advisories")
        for purl, right in ROW.findall((case / "expected.md").read_text()):
            answer = report(tenant, purl)
            found = {one.verdict for one in answer.findings}
            if right.startswith("affected"):
                assert found == {"affected"}, purl
                [only] = answer.findings
                assert re.findall(r"by (\S+) only", right) in ([], [claim.advisory_id for claim in only.claims])
                assert re.findall(r"with band (\w+)", right) in ([], [only.band])
            elif right.startswith("checked"):
                # Malware notices alone are no database, so there the package is clean of them but not checked.
                assert (found, answer.checked) == (set(), case.name != "malicious-package-records"), purl
            elif right.startswith("not called affected"):
                assert found <= {"unknown"}, purl
            else:
                assert found or ("not checked" in right and answer.unchecked), purl


def test_the_cases_that_are_sboms(embedded, run):
    def affected(case, name):
        document = json.loads(shared(f"cases/{case}/{name}").read_text())
        answer = report(embedded, sbom=document)
        assert not answer.unchecked
        return [one.purl.partition("@")[0].rpartition("/")[2] for one in answer.findings if one.verdict == "affected"]

    case = "sbom-source-package-in-properties"
    run(f"{case}/advisories")
    assert affected(case, "debian.cdx.json") == ["libmarsh3", "fenutils"]
    assert (affected(case, "alpine.cdx.json"), affected(case, "debian.spdx.json")) == (["libsedge3"], ["libmarsh3"])
    run("release-outside-distro-qualifier/advisories")
    assert set(affected("release-outside-distro-qualifier", "image.cdx.json")) == {"marshtls"}
