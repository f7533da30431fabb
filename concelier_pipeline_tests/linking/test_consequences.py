from concelier_pipeline import Advisories
from concelier_pipeline.queries.overview import overview
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, OTHER_HIGH, cve, kev, osv


def pair(number, one, other):
    return osv(f"GHSA-{number}", cve(number), **one), osv(f"GO-{number}", cve(number), **other)


def test_conflicts_are_listed_by_what_they_change_and_then_by_exploitation(pipeline):
    withdrawn = {"withdrawn": "2025-01-01T00:00:00Z"}
    pipeline.run(
        *pair(1, {"vector": HIGH}, {"vector": OTHER_HIGH}),
        *pair(2, {"vector": HIGH}, {"vector": CRITICAL}),
        *pair(3, {"vector": HIGH}, {"vector": MEDIUM}),
        *pair(4, {"vector": MEDIUM}, {"vector": CRITICAL}),
        *pair(5, {"package": "widget"}, withdrawn),
        *pair(6, {"package": "widget"}, {"package": "widget", "span": ("0", "3.0.0")}),
        *pair(7, withdrawn | {"summary": "Duplicate Advisory: x"}, {"package": "widget"}),
        kev([1, 3]),
    )
    listed = Advisories().search(conflict="any").linkset.tolist()
    first = {name: pipeline.show(name)["consequences"][0] for name in listed}
    assert [(int(name[-1]), one["effect"], one["bandsApart"]) for name, one in first.items()] == [
        (6, "verdict", 0),
        (5, "verdict", 0),
        (4, "band", 2),
        (3, "band", 1),
        (2, "band", 1),
        (1, "nothing", 0),
        (7, "nothing", 0),
    ]
    assert Advisories().conflicts().sort_values("priority", ascending=False).linkset.unique().tolist() == listed
    with pipeline.store() as store:
        found = overview(store, {})
    assert [one.advisory_id for one in found.gravest] == listed
    assert [one.advisory_id for one in found.widest] == [cve(4), cve(3), cve(2)]


def test_a_search_for_one_reason_is_ranked_by_that_reason(pipeline, monkeypatch):
    monkeypatch.setattr("concelier_pipeline.queries.search.searching._ROWS_AT_ONCE", 1)
    ranges = {"package": "widget"}, {"package": "widget", "span": ("0", "3.0.0")}
    run = pipeline.run(
        *pair(1, ranges[0] | {"vector": HIGH}, ranges[1] | {"vector": MEDIUM}),
        *pair(2, {"vector": MEDIUM}, {"vector": CRITICAL}),
        *pair(3, {"vector": HIGH}, {"vector": CRITICAL}),
    )
    assert Advisories().search(conflict="any").linkset.tolist() == [cve(1), cve(2), cve(3)]
    for advisories in (Advisories(), Advisories(as_of=run.id)):
        assert advisories.search(conflict="severity-disagree").linkset.tolist() == [cve(2), cve(3), cve(1)]
    with pipeline.store() as store, store.snapshot():
        pages = [search(store, Search(conflict=["severity-disagree"], page_size=1, page=n)).keys for n in (1, 2, 3)]
    assert pages == [[cve(2)], [cve(3)], [cve(1)]]


def test_a_record_that_starts_at_a_later_major_version_is_a_weaker_denial(embedded):
    wide = {"package": "widget", "span": ("7.0.0", "8.5.0")}
    embedded.run(
        *pair(1, wide, {"package": "widget", "span": ("8.0.0", "8.5.0")}),
        *pair(2, wide, {"package": "widget", "span": ("7.2.0", "8.5.0")}),
        kev([1]),
    )
    assert Advisories().search(conflict="any").linkset.tolist() == [cve(2), cve(1)]
