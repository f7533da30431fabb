import json

import pytest
from msgspec.structs import replace

from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline_tests.packages.entries import ask, below, csaf, cve, entry, judge, osv, verdicts
from concelier_pipeline_tests.support.paths import shared

PYPI, NPM, GO = "pkg:pypi/dunlin", "pkg:npm/kit", "pkg:golang/example.org/Corp/Auth"
RPM, DEB = "pkg:rpm/almalinux/heron", "pkg:deb/debian/heron"
COMMITS = osv("introduced=0 fixed=" + "a1" * 20, "GIT")


@pytest.mark.parametrize(
    ("events", "versions", "expected"),
    [
        ("introduced=1.0 fixed=2.0", "0.9 1.0rc1 1 1.9 2.0rc1 2.0.0", "--AAA-"),
        ("introduced=0 fixed=1", "0.dev0 0 1", "AA-"),
        ("introduced=1.0 last_affected=1.4", "1.0 1.4 1.4.1", "AA-"),
        ("introduced=1 last_affected=1", "0.9 1 1.1", "-A-"),
        ("fixed=4 introduced=3 fixed=2 introduced=1", "1 2 3 4", "A-A-"),
        ("introduced=2 fixed=3 introduced=1 fixed=2", "1 2 3", "AA-"),
        ("introduced=1", "0.1 99", "-A"),
        ("introduced=1 limit=2 limit=3", "2.5 3", "A-"),
        ("introduced=4 limit=3", "2 3.5 5", "---"),
        ("introduced=1 limit=2 limit=*", "9", "A"),
        ("introduced=0 fixed=soon", "1", "?"),
        ("fixed=2", "1 3", "??"),
        ("introduced=0 fixed=2", "nightly", "?"),
    ],
)
def test_osv_events(events, versions, expected):
    assert verdicts([entry(PYPI, osv(events))], versions) == expected


def test_a_version_is_affected_by_any_list_range_or_entry():
    entries = [entry(PYPI, osv("introduced=1 fixed=2"), versions=["3.0", "0.3m1"]), entry(PYPI, osv("introduced=5"))]
    assert verdicts(entries, "1 2 3.0.0 0.3m1 0.3m2 4 5") == "A-AA?-A"


def test_commits_decide_nothing():
    assert verdicts([entry(PYPI, COMMITS, versions=["1.0"])], "1.0 2.0") == "A?"
    assert verdicts([entry(PYPI, COMMITS), below(PYPI, "2")], "1 2") == "A-"
    assert ask([entry(PYPI, COMMITS)], "1").fixed == ()


def test_above_the_last_known_affected_version_is_unknown():
    entries = [entry(PYPI, osv("introduced=1"), last_known_affected="<= 2.9")]
    assert verdicts(entries, "0.9 2.9 3.1") == "-A?"
    assert "<= 2.9" in ask(entries, "3.1").reason
    assert verdicts([below(PYPI, "3", last_known_affected="<= 2.9")], "2.9.5 3") == "A-"


def test_no_version_on_either_side_is_unknown():
    assert judge([below(PYPI, "2")], parse_query(PYPI)).reason == "the purl has no version"
    assert verdicts([entry(PYPI, default_status="unknown")], "1") == "?"


def test_a_damaged_statement_clears_nothing():
    assert verdicts([below(PYPI, "2", default_status="unknown", partly_read=True)], "1 2") == "A?"


def test_ranges_that_an_earlier_release_read_clear_nothing():
    assert verdicts([replace(below(PYPI, "2"), intervals=())], "1 2") == "??"


@pytest.mark.parametrize(
    ("ranges", "after_a_fix"),
    [
        ([cve("2", lessThan="3")], "3 4 5 6"),
        ([cve("2", lessThanOrEqual="3")], ""),
        ([cve("2", lessThan="2.*")], ""),
        ([cve("2", lessThan="3"), cve("5")], "3 4"),
        ([cve("2", lessThanOrEqual="3"), cve("5", "unaffected")], "6"),
        ([cve("1", "unaffected", lessThan="2"), cve("6")], ""),
    ],
)
def test_an_unsaid_version_is_marked_from_a_fix_up_to_the_next_affected_one(ranges, after_a_fix):
    for entries in ([ranges], [[stated] for stated in ranges]):
        said = [entry(NPM, *of_entry, default_status="unknown") for of_entry in entries]
        assert [version for version in "123456" if ask(said, version).past_fix] == after_a_fix.split()


@pytest.mark.parametrize(
    ("standard", "custom", "versions", "expected"),
    [
        ("introduced=0", "introduced=0 fixed=0.7.22", "0.7.21 0.7.22", "A-"),
        ("introduced=0", "introduced=6.0.0 fixed=6.2.0 introduced=7.0.0 fixed=7.1.0", "0.0.0-1 6.1 6.2 7.0 8", "AA-A-"),
        ("introduced=1.5.0", "introduced=0 fixed=1.6.0", "1.4.0 1.5.0 1.6.0", "-A-"),
        (
            "introduced=0 fixed=0.17.7",
            "introduced=0 fixed=17.0.7 introduced=18.0.0 fixed=18.0.5",
            "0.17.7 18.0.1",
            "-A",
        ),
        ("introduced=0 fixed=3.1.3", "introduced=2.6.1", "3.0.0 3.1.3", "A-"),
        ("introduced=0", "introduced=0 fixed=RELEASE.2024", "9.0.0", "A"),
    ],
)
def test_the_custom_range_of_a_go_record_completes_its_standard_one(standard, custom, versions, expected):
    assert verdicts([entry(GO, osv(standard, "SEMVER"), osv(custom, "GO_CUSTOM"))], versions) == expected


def test_fixed_versions_come_in_order():
    entries = [below(PYPI, "1.10"), below(PYPI, "1.9"), entry(PYPI, osv("introduced=2 last_affected=3"))]
    assert ask(entries, "1").fixed == ("1.9", "1.10")


@pytest.mark.parametrize("kind", ["SEMVER", "ECOSYSTEM"])
def test_a_range_from_0_holds_the_go_pseudo_versions_below_its_fix_with_or_without_their_v(kind):
    before, fix, after = (f"0.0.0-{year}0601120000-0a1b2c3d4e5f" for year in (2022, 2023, 2024))
    entries = [entry(GO, osv(f"introduced=0 fixed={fix}", kind))]
    for v in ("v", ""):
        assert verdicts(entries, f"{v}{before} {v}{fix} {v}{after} {v}0.1.0") == "A---"


def test_a_go_module_that_matches_only_in_another_case_is_marked():
    entries = [below(GO, "2.0.0")]
    assert not ask(entries, "v1.0.0").case_folded
    assert judge(entries, parse_query(f"{GO.lower()}@v1.0.0")).case_folded


@pytest.mark.parametrize(
    ("statement", "versions", "expected"),
    [
        (below(RPM, "1:5.0-1.el9"), "5.0-1.el9?epoch=1 7.0-1.el9?epoch=0 3.0-1?epoch=2", "-A-"),
        (below(RPM, "1:5.0-1.el9"), "1:4.0-1.el9 1:5.0-1.el9", "A-"),
        (below(RPM, "1:5.0-1.el9"), "4.0-1.el9 5.0-1.el9", "A?"),
        (below(RPM, "2.6.0-1.el9"), "2.5.0 2.6.0 2.7.0", "A?-"),
        (below(DEB, "1:2.6-1"), "2.7-1", "A"),
        (entry(PYPI, osv("introduced=0 last_affected=2.0")), "1.0+cpu 2.0+cpu 2.1+cpu", "A?-"),
        (below("pkg:bitnami/heron", "3.8.6"), "3.8.5-9 3.8.6-2", "A-"),
        (entry("pkg:bitnami/heron", osv("introduced=0 last_affected=3.8.6", "SEMVER")), "3.8.6-2", "?"),
        (entry("pkg:composer/a/b", osv("introduced=0 last_affected=8.0")), "8.0 8.0.0 8.0.1 dev-main", "A?-?"),
        (below("pkg:maven/a/b", "2.9.0.RC1"), "2.8.0.RELEASE 2.9.0-1 2.9.0.RELEASE", "A?-"),
        (entry("pkg:maven/a/b", osv("introduced=0 fixed=1.0.0", "SEMVER")), "0.9.Final 1.0.0-jre 1.0.0", "A?-"),
        (below("pkg:conan/heron", "2.0.0"), "1.0.0", "?"),
        (entry("pkg:generic/heron", osv("introduced=0 fixed=2.0.0", "SEMVER")), "1.0.0 2.0.0", "A-"),
    ],
)
def test_a_verdict_must_hold_for_every_fair_reading(statement, versions, expected):
    assert verdicts([statement], versions) == expected


def test_a_missing_epoch_is_named():
    assert "epoch" in ask([below(RPM, "1:5.0-1.el9")], "5.0-1.el9").reason


def test_releases_stay_apart():
    entries = [below(DEB, "1.0-1", release="11"), below(DEB, "2.0-1", release="12")]
    assert verdicts(entries, "1.5-1?distro=bullseye 1.5-1?distro=debian-12 0.1-1 1.5-1 3.0-1") == "-AA?-"
    assert ask(entries, "1.5-1?distro=bookworm").fixed == ("2.0-1",)
    assert "release" in ask(entries, "1.5-1").reason
    assert ask(entries, "1.5-1?distro=trixie") is None


def test_a_variant_speaks_only_where_its_release_does_not():
    plain, pro = below(DEB, "1-1", release="12"), below(DEB, "2-1", release="12:pro")
    assert ask([plain, pro], "1-1?distro=12").verdict == "unaffected"
    found = ask([pro], "1-1?distro=12")
    assert (found.verdict, found.limited_to) == ("affected", ("12:pro",))


def test_a_source_package_is_judged_by_its_own_version():
    entries = [below(DEB, "2.0-1")]
    assert judge(entries, parse_query("pkg:deb/debian/libheron@1:9-1?upstream=heron%401.0-1")).verdict == "affected"
    assert judge(entries, parse_query("pkg:deb/debian/libheron@2.0-1?upstream=heron")).verdict == "unaffected"


@pytest.mark.parametrize(
    ("ranges", "default", "versions", "expected"),
    [
        ([], "affected", "1", "A"),
        ([], "unaffected", "1", "-"),
        ([cve("5.2")], "unaffected", "5.1 5.2.0 5.3", "-A-"),
        ([cve("1", lessThan="2")], "unknown", "0.5 1 2", ".A."),
        ([cve("0", lessThanOrEqual="2")], "unaffected", "0.0.0-a 2 2.0.1", "AA-"),
        ([cve("2", lessThan="2.*")], "unaffected", "2.999.1 3.0.0-a", "A-"),
        ([cve("2", "unaffected", lessThan="*")], "affected", "1 99", "A-"),
        ([cve("1.5", "unaffected"), cve("1", lessThan="2")], "unaffected", "1.4 1.5", "A-"),
        ([cve("1", lessThan="9", changes=[("5", "affected"), ("3", "unaffected")])], "unknown", "2 3 5 9", "A-A."),
        ([cve("1", "unknown", lessThan="2")], "unaffected", "1 2", "?-"),
        ([cve("1", lessThan="2", versionType="custom")], "unaffected", "1 3", "A-"),
        ([cve("1", lessThan="2", versionType="date")], "unaffected", "1 3", "??"),
        ([cve("1-1", lessThan="2-1", versionType="rpm")], "unaffected", "3", "?"),
        ([cve("3", lessThan="2")], "unaffected", "1 4", "??"),
        ([cve("1", lessThan="2.x")], "unaffected", "0.5 2.5", "-?"),
        (
            [cve("1", lessThan="*", changes=[("2.5", "unaffected"), ("3.2", "unaffected")])],
            "unaffected",
            "2.4 2.9 3.1 3.2 4",
            "A-?--",
        ),
        ([cve("1", lessThan="2", versionType="git")], "unaffected", "3", "?"),
        ([cve("n/a", lessThan="2")], "unaffected", "1 2", "A-"),
        ([cve("1", lessThan="< 2")], "unaffected", "0.5 3", "-?"),
        ([cve("2", lessThan="2")], "unaffected", "1 2", "A-"),
        ([cve(">= 1.0, < 2.0")], "unaffected", "0.5 1.5 2.0", "-A-"),
        ([cve("6.7.0-8.6.3")], "unaffected", "7.0.0", "?"),
        ([cve("< 3.3.5"), cve("< 4.2.0")], "unaffected", "3.0.0 3.3.5 4.2.0", "A?-"),
        ([cve("0")], "unaffected", "7.0.0", "?"),
    ],
)
def test_cve_5(ranges, default, versions, expected):
    assert verdicts([entry(NPM, *ranges, default_status=default)], versions) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vers:npm/>=2|<4", ".AA.."),
        ("vers:npm/<2|3|>4", "A.A.A"),
        ("vers:npm/>1|!=3|<=4", ".A.A."),
        ("vers:npm/!=3", "AA.AA"),
        ("vers:all/*", "AAAAA"),
        (">=2 <4", ".AA.."),
        ("<V3", "AA..."),
        ("<2, <4", "?????"),
        ("all before 3", "?????"),
        ("1 2", "?????"),
    ],
)
def test_csaf_ranges(text, expected):
    assert verdicts([entry(NPM, csaf(text), default_status="unknown")], "1 2 3 4 5") == expected


def test_csaf_speaks_of_exact_versions_on_a_platform():
    stated = {"1.0.0": "affected", "1.1.0": "fixed", "1.2.0": "unaffected", "1.3.0": "unknown"}
    entries = [
        entry(NPM, versions=[version], status=status, default_status="unknown", release="Quill Server")
        for version, status in stated.items()
    ]
    assert verdicts(entries, "1.0.0 1.1.0 1.2.0 1.3.0 1.4.0") == "A--?."
    found = ask(entries, "1.0.0")
    assert (found.fixed, found.limited_to) == (("1.1.0",), ("Quill Server",))


def test_a_platform_s_release_is_told_from_its_packages():
    entries = [entry(RPM, versions=["1-1.el8"], default_status="unknown", release="AppStream")]
    assert ask(entries, "1-1.el8").verdict == "affected"
    assert ask(entries, "1-1.el9") is None


def test_the_vers_specification_s_examples():
    for kind in ("npm", "pypi"):
        path = shared(f"corpus/specs/vers/tests/{kind}_range_containment_test.json")
        tests = json.loads(path.read_text())["tests"]
        assert tests, kind
        for test in tests:
            verdict = ask([entry(f"pkg:{kind}/a", csaf(test["input"]["vers"]))], test["input"]["version"]).verdict
            assert verdict == ("affected" if test["expected_output"] else "unaffected"), test


def test_a_range_fixed_where_it_starts_is_empty_and_one_that_starts_at_a_fix_goes_on():
    empty = entry("pkg:cargo/a", osv("introduced=1.0.0 fixed=1.1.0 introduced=2.0.0 fixed=2.0.0"))
    assert verdicts([empty], "1.0.0 1.1.0 2.0.0 3.0.0") == "A---"
    onward = entry("pkg:cargo/a", osv("introduced=1.0.0 fixed=2.0.0 introduced=2.0.0 fixed=3.0.0"))
    assert verdicts([onward], "1.0.0 2.0.0 3.0.0") == "AA-"
