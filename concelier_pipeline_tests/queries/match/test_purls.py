"""Which package and release a purl is taken for, and how the report names them."""

import pytest

from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.matching import accusers, entry, finding, report
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import osv

BINARIES = {"binaries": [{"binary_name": "heron-tools", "binary_version": "2.0-1"}]}
RECORDS = {
    "GHSA-scope": entry("npm", "@birds/egg", "2.0.0"),
    "GO-case": entry("Go", "example.org/Birds/Nest", "9.0.0"),
    "GHSA-gem": entry("RubyGems", "heron", "2.0.0"),
    "USN-heron": entry("Ubuntu:24.04:LTS", "heron", "2.0-1", ecosystem_specific=BINARIES),
    "DSA-heron": entry("Debian:12", "heron", "2.0-1"),
    "ALPINE-heron": entry("Alpine:v3.19", "heron", "2.0-r0"),
}


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    tenant = Pipeline(Settings(tmp_path_factory.mktemp("birds")))
    tenant.run_whole([osv(name, affected=[stated]) for name, stated in RECORDS.items()])
    return tenant


@pytest.mark.parametrize(
    ("asked", "package", "case_folded"),
    [
        ("npm/%40birds/egg", "npm/%40birds/egg", False),
        ("npm/@birds/egg", "npm/%40birds/egg", False),
        ("npm/%40birds%2Fegg", "npm/%40birds/egg", False),
        ("golang/example.org/Birds/Nest", "golang/example.org/Birds/Nest", False),
        ("golang/example.org/birds/nest", "golang/example.org/Birds/Nest", True),
    ],
)
def test_a_finding_has_the_purl_as_asked_and_the_package_in_one_spelling(birds, asked, package, case_folded):
    found = finding(birds, f"pkg:{asked}@1.0.0")
    assert (found.purl, found.package, found.verdict) == (f"pkg:{asked}@1.0.0", f"pkg:{package}", "affected")
    assert [claim.case_folded for claim in found.claims] == [case_folded]


@pytest.mark.parametrize("purl", ["pkg:npm/egg@1.0.0", "pkg:golang/example.org/Birds/Nest/v2@v2.0.0"])
def test_a_flaw_reaches_neither_the_name_without_its_scope_nor_a_later_major_module(birds, purl):
    assert accusers(birds, purl) == set()


@pytest.mark.parametrize(
    ("purl", "flawed", "fixed", "record"),
    [
        ("pkg:gem/heron@{}?platform=java", "1.0.0", "2.0.0", "GHSA-gem"),
        ("pkg:gem/heron@{}-arm64-darwin", "1.0.0", "2.0.0", "GHSA-gem"),
        ("pkg:deb/ubuntu/heron-tools@{}?distro=noble", "1.0-1", "2.0-1", "USN-heron"),
        ("pkg:deb/ubuntu/heron-tools@{}?distro=noble&upstream=heron", "1.0-1", "2.0-1", "USN-heron"),
    ],
)
def test_a_build_is_affected_below_the_fix_and_counts_as_checked_at_it(birds, purl, flawed, fixed, record):
    assert accusers(birds, purl.format(flawed)) == {record}
    answer = report(birds, purl.format(fixed))
    assert (len(answer.findings), answer.checked) == (0, 1)


@pytest.mark.parametrize(
    ("purl", "release"),
    [
        ("pkg:deb/debian/heron@1.0-1?distro=debian-forky%2Fsid", "Debian 14"),
        ("pkg:apk/alpine/heron@1.0-r0?distro=alpine-3.20.0_alpha20250101", "Alpine 3.20"),
    ],
)
def test_a_development_release_of_which_no_record_speaks_is_not_passed_as_clean(birds, purl, release):
    answer = report(birds, purl)
    assert (answer.checked, [one.fails_gate for one in answer.unchecked]) == (0, [True])
    assert f"no advisories for {release}" in answer.unchecked[0].reason
