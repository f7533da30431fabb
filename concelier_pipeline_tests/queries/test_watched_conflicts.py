"""The conflicts of watched products come first."""

import json

from concelier_pipeline import Advisories
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import count_conflicts, search
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, saved


def flaws():
    """Returns flaws 1 to 5, the gravest first, and flaw 6 without a conflict. Even ones are of the package `even`."""
    vectors = [(MEDIUM, CRITICAL), (MEDIUM, CRITICAL), (HIGH, CRITICAL), (MEDIUM, HIGH), (MEDIUM, HIGH), (HIGH, HIGH)]
    for number, (vector, other) in enumerate(vectors, 1):
        package, published = "odd" if number % 2 else "even", "2025-01-01T00:00:00Z"
        span = ("0", "3.0.0") if number == 1 else ("0", "2.0.0")
        yield osv(f"GHSA-{number}", cve(number), vector=vector, package=package, published=published)
        yield osv(f"GO-{number}", cve(number), vector=other, package=package, span=span)


def numbers(keys):
    return [int(key[-1]) for key in keys]


def test_watched_conflicts_come_first_on_every_page(pipeline, tmp_path):
    before = pipeline.run_whole(*flaws())
    plain = numbers(Advisories().search(conflict="any").linkset)
    assert plain == [1, 2, 3, 5, 4]
    concelier("watch", "add", "shop", saved(tmp_path / "shop.json", cyclonedx("pkg:npm/even@1.0.0")))
    after = pipeline.run()
    assert after.digest == before.digest

    found = Advisories().search(conflict="any")
    assert (numbers(found.linkset), found.watched_by.tolist()) == ([2, 4, 1, 3, 5], [["shop"], ["shop"], [], [], []])
    assert numbers(Advisories(as_of=before.id).search(conflict="any").linkset) == plain
    assert numbers(Advisories(as_of=after.id).search(conflict="any").linkset) == [2, 4, 1, 3, 5]
    assert concelier("search", "--conflict", "any").stdout.count("WATCHED: shop") == 2
    assert json.loads(concelier("search", "--conflict", "any", "--json").stdout)["items"][0]["watchedBy"] == ["shop"]

    with pipeline.store() as store, store.snapshot():
        assert numbers(search(store, Search(conflict=["any"])).keys) == plain
        for filters, expected in [
            ({"conflict": ["any"]}, [2, 4, 1, 3, 5]),
            ({"conflict": ["any"], "sort": "consequence asc"}, [5, 3, 1, 4, 2]),
            ({"conflict": ["severity-disagree"]}, [2, 4, 1, 3, 5]),
            ({"conflict": ["range-disagree"]}, [1]),
            ({"sort": "consequence"}, [2, 4, 1, 3, 5, 6]),
            ({"conflict": ["any"], "sort": "advisoryId"}, [1, 2, 3, 4, 5]),
        ]:
            for size in (1, 3):
                pages = [
                    search(store, Search(**filters, page=n, page_size=size), sees_watches=True) for n in range(1, 8)
                ]
                assert numbers(key for page in pages for key in page.keys) == expected, filters
                assert {page.total for page in pages} == {len(expected)}

    concelier("watch", "remove", "shop")
    assert numbers(Advisories().search(conflict="any").linkset) == plain


def test_conflicts_are_counted_and_not_their_flaws(embedded):
    embedded.run(*flaws())
    Advisories().decide(cve(1), "cvss-disagree", why="Seen.", acknowledge=True)
    with embedded.store() as store, store.snapshot():
        searches = Search(conflict=["any"]), Search(decision="open"), Search(decision="decided")
        counts = [(count_conflicts(Present(store), asked), search(store, asked).total) for asked in searches]
    assert counts == [(11, 5), (10, 5), (1, 1)]
