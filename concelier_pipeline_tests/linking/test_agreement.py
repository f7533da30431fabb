"""Records that differ without disagreeing."""

import pytest

from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.records import cve, osv

A = cve(1)


def test_each_distribution_and_the_upstream_project_have_a_fix_of_their_own(embedded):
    embedded.run(
        distro("GHSA-a", "PyPI", "heron", "3.0", A),
        distro("DSA-1", "Debian:12", "heron", "1.0-1+deb12u1", A),
        distro("USN-1", "Ubuntu:24.04:LTS", "heron", "2.0-1ubuntu1", A),
    )
    assert (embedded.members(), embedded.conflicts(A)) == ({A: {"GHSA-a", "DSA-1", "USN-1"}}, {})


def test_spellings_of_one_url_agree_and_each_record_keeps_its_own(embedded):
    urls = {"GHSA-a": ["https://example.org/~heron/"], "GO-1": ["http://Example.ORG/%7Eheron"]}
    embedded.run([osv(name, A, urls=own) for name, own in urls.items()])
    assert embedded.conflicts(A) == {}
    assert {one["advisoryId"]: one["references"] for one in embedded.export("observations")} == urls


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (f"https://github.com/old/name/commit/{'ab' * 20}", f"https://git.example.org/new/commit/?id={'ab' * 5}"),
        ("https://github.com/old/name/pull/12/files", "https://github.com/new/other/issues/12"),
        ("https://github.com/old/name/security/advisories/GHSA-2222-3333-4444", "https://osv.dev/GHSA-2222-3333-4444"),
        ("https://github.com/old/name/blob/main/NEWS", "https://github.com/new/other/blob/main/NEWS"),
        ("https://nodesecurity.io/advisories/7", "https://www.npmjs.com/advisories/7"),
        ("https://pkg.go.dev/vuln/GO-2099-1", "https://example.org/anything"),
    ],
)
def test_one_thing_at_two_addresses_is_one_reference(embedded, one, other):
    embedded.run(osv("GHSA-a", A, urls=[one]), osv("GO-2099-1", A, urls=[other]))
    assert embedded.conflicts(A) == {}
