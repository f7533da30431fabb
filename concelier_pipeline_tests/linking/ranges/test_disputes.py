from itertools import permutations

import pytest

from concelier_pipeline.linking.ranges.package_disputes import Dispute, find_disputes
from concelier_pipeline_tests.packages.entries import below, cve, entry, osv

PYPI, GO, DEB = "pkg:pypi/finch", "pkg:golang/example.org/auth", "pkg:deb/debian/vole"


def observations(one, other):
    return [dispute.version for dispute in find_disputes({"one": [[one]], "other": [[other]]})]


def test_a_dispute_names_who_says_what_in_any_order():
    sources = {
        "pysec": [[entry(PYPI, osv("introduced=0"), versions=["4.0", "5.0rc1", "6.0"])]],
        "ghsa": [[below(PYPI, "5.0.0")]],
        "acme": [[below(PYPI, "5.0")]],
        "cve": [[entry(PYPI, cve("1.0"), default_status="unknown")]],
    }
    for order in permutations(sources.items()):
        assert find_disputes(dict(order)) == [Dispute("pypi:finch", PYPI, "", "5.0.0", ("pysec",), ("acme", "ghsa"))]


def test_a_source_is_affected_if_any_of_its_observations_is():
    halves = [[below(PYPI, "2")], [entry(PYPI, osv("introduced=2 fixed=3"))]]
    assert find_disputes({"one": halves, "other": [[below(PYPI, "3")]]}) == []
    assert find_disputes({"one": halves}) == []


def test_one_dispute_for_each_package_and_release():
    def entries(fixed):
        return [[below(DEB, fixed, release="12"), below(PYPI, fixed), below(DEB, fixed, release="11")]]

    found = find_disputes({"one": entries("1"), "other": entries("2")})
    assert [(each.package, each.release) for each in found] == [(DEB, "11"), (DEB, "12"), (PYPI, "")]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (below(PYPI, "1.0"), below(PYPI, "1.0.0")),
        (below(PYPI, "1.5"), entry(PYPI, osv("introduced=0 last_affected=1.4"))),
        (below(PYPI, "3"), entry(PYPI, osv("introduced=0"), last_known_affected="<= 2.9")),
        (below(PYPI, "3"), entry(PYPI, osv("introduced=0", "GIT"))),
        (below(PYPI, "3"), below("pkg:pypi/tern", "2")),
        (below(DEB, "1-1", release="11"), below(DEB, "2-1", release="12")),
        (below(PYPI, "2.0rc1"), below(PYPI, "2.0")),
        (entry(PYPI, osv("introduced=4.0a1")), entry(PYPI, osv("introduced=4.0"))),
        (below(GO, "1.1.25-0.20191211073109-8ebf2e419df7"), below(GO, "1.1.25")),
        (below(GO, "2.0.0"), below(GO, "2.0.0+incompatible")),
        (entry("pkg:cargo/a", osv("introduced=0.9.0-0")), entry("pkg:cargo/a", osv("introduced=0.9.0"))),
        (entry("pkg:cargo/a", osv("introduced=0.0.0-0")), entry("pkg:cargo/a", osv("introduced=0"))),
        (below(GO, "5.1.0"), entry(GO, osv("introduced=0"))),
        (
            below(f"{GO}/v2", "2.1.0"),
            entry(f"{GO}/v2", osv("introduced=1.0.0 fixed=1.5.0 introduced=2.0.0 fixed=2.1.0")),
        ),
        (below("pkg:composer/a/b", "2.1"), below("pkg:composer/a/b", "2.1.0")),
    ],
)
def test_no_dispute(one, other):
    assert observations(one, other) == []


def test_go_witnesses_that_fit_their_module():
    assert observations(below(GO, "5.1.0+incompatible"), entry(GO, osv("introduced=0"))) == ["5.1.0+incompatible"]
    assert observations(below(f"{GO}/v2", "2.1.0"), below(f"{GO}/v2", "2.2.0")) == ["2.1.0"]


def test_a_prerelease_bears_witness_where_the_dispute_is_more_than_its_release_s_bound():
    assert observations(below(PYPI, "2.0rc1"), below(PYPI, "2.1")) == ["2.0rc1"]
    assert observations(below(PYPI, "0.41b0"), below(PYPI, "0.41b2")) == ["0.41b0"]


def test_many_versions_and_many_sources():
    listed = entry(PYPI, versions=[f"1.{minor}" for minor in range(26_000)])
    assert observations(listed, below(PYPI, "1.25999")) == ["1.25999"]
    (dispute,) = find_disputes({f"s{minor}": [[below(PYPI, f"1.{minor}")]] for minor in range(5_000)})
    assert (dispute.version, dispute.affected, len(dispute.unaffected)) == ("1.4998", ("s4999",), 4_999)


@pytest.mark.parametrize(("listed", "expected"), [((), []), (("4.3a0",), ["4.3a0"])])
def test_pypi_s_first_prerelease_is_a_witness_only_where_it_is_listed(listed, expected):
    early = entry("pkg:pypi/a", osv("introduced=4.3a0 fixed=4.3b1"), versions=listed)
    late = entry("pkg:pypi/a", osv("introduced=4.3a1 fixed=4.3b1"))
    assert observations(early, late) == expected
