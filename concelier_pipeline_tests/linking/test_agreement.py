"""Records that differ without disagreeing."""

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
