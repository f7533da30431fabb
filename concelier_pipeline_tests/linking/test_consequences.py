import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.queries.overview import overview
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline_tests.support.linksets import built, naming, ranged
from concelier_pipeline_tests.support.records import (
    CRITICAL,
    HIGH,
    MEDIUM,
    OTHER_HIGH,
    cve,
    cve_record,
    kev,
    nvd_record,
    osv,
)
from concelier_pipeline_tests.support.verdict_labels import labels_and_matches


def pair(number, one, other):
    return osv(f"GHSA-{number}", cve(number), **one), osv(f"GO-{number}", cve(number), **other)


def test_conflicts_are_listed_by_what_they_change_and_then_by_exploitation(pipeline):
    withdrawn = {"withdrawn": "2025-01-01T00:00:00Z"}
    pipeline.run(
        *pair(1, {"vector": HIGH}, {"vector": OTHER_HIGH}),
        *pair(2, {"vector": HIGH}, {"vector": CRITICAL}),
        *pair(3, {"vector": HIGH}, {"vector": MEDIUM}),
        *pair(4, {"vector": MEDIUM}, {"vector": CRITICAL}),
        *pair(5, {"package": "widget"}, withdrawn | {"details": "It is withdrawn, as it is not a vulnerability."}),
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


def consequence(*records):
    [only] = built(*records).linkset.consequences
    return only


def of_ranges(ecosystem, spans, other_spans, *others, **fields):
    name = "example.org/ink" if ecosystem == "Go" else "ink"
    return consequence(
        ranged("GHSA-a", ecosystem, name, *spans, **fields), ranged("GO-1", ecosystem, name, *other_spans), *others
    )


@pytest.mark.parametrize(
    ("ecosystem", "spans", "other_spans", "caveat"),
    [
        ("Go", [("0.4.4.3", "0.4.7")], [("0.4.4-3-alpha1", "0.4.7")], "spelling"),
        ("PyPI", [("0", "1.3"), ("2.0a1", "2.0b2")], [("0", "1.3")], "pre-release"),
        ("PyPI", [("0", "2.0b1")], [("0", "2.0rc1")], "pre-release"),
        ("npm", [("0", "2.0.6"), ("0", "2.1.5")], [("0", "2.0.6"), ("2.1.0", "2.1.5")], "own-fix"),
        ("npm", [("7.0.0", "8.5.0")], [("8.0.0", "8.5.0")], "older-major"),
        # A release is disputed too, although the conflict names a pre-release or a second spelling.
        ("PyPI", [("0", "2.0b1")], [("0", "2.5rc1")], None),
        ("Go", [("0.4.4.3", "0.4.7")], [("0.4.4-3-alpha1", "0.4.9")], None),
        ("PyPI", [("0", "1.2.3")], [("0", "1.2.3.post1")], None),
    ],
)
def test_a_dispute_that_may_matter_to_nobody_says_why_and_comes_last(ecosystem, spans, other_spans, caveat):
    found = of_ranges(ecosystem, spans, other_spans)
    assert (found.effect, found.caveat, found.priority < 21_000) == ("verdict", caveat, caveat is not None)


def test_a_disputed_fix_or_an_exploited_flaw_comes_first_and_then_the_newer_flaw():
    fix, start = ([("1.0.0", "2.0.0")], [("1.0.0", "2.1.0")]), ([("1.0.0", "2.0.0")], [("1.5.0", "2.0.0")])
    ranked = [
        of_ranges("npm", *start, kev([1])["vulnerabilities"][0]),
        of_ranges("npm", *fix, published="2024-01-01T00:00:00Z"),
        of_ranges("npm", *fix, published="2009-01-01T00:00:00Z"),
        of_ranges("npm", *start, published="2025-01-01T00:00:00Z"),
    ]
    priorities = [found.priority for found in ranked]
    assert priorities == sorted(set(priorities), reverse=True)


def rejection(number, reason):
    return nvd_record(
        number, vulnStatus="Rejected", descriptions=[{"lang": "en", "value": f"Rejected reason: {reason}"}]
    )


@pytest.mark.parametrize(
    ("retraction", "effect"),
    [
        (osv("PYSEC-1", cve(1), withdrawn="2025-01-01T00:00:00Z", details="Ink is not secure."), "nothing"),
        (osv("PYSEC-1", cve(1), withdrawn="2025-01-01T00:00:00Z", details="Withdrawn: a false positive."), "verdict"),
        (rejection(1, "It was not a security issue."), "verdict"),
        (rejection(1, "This candidate is a reservation duplicate of CVE-2099-0002."), "nothing"),
        (rejection(1, "ConsultIDs: CVE-2099-0002, CVE-2099-0003. It combined two issues."), "nothing"),
    ],
)
def test_a_retraction_changes_a_verdict_only_if_it_denies_the_flaw(retraction, effect):
    found = consequence(naming("GHSA-a", "npm", "ink"), retraction)
    assert (found.effect, "does not deny the flaw" in found.in_words) == (effect, effect == "nothing")


def test_a_conflict_is_said_to_change_a_verdict_only_if_a_match_shows_it(embedded):
    ink = {"package": "ink"}
    embedded.run(
        *pair(1, ink, ink | {"span": ("0", "3.0.0")}),
        *pair(2, ink, {"package": "paper"}),
        osv("GHSA-3", cve(3), **ink),
        rejection(3, "It was not a security issue."),
        osv("GHSA-4", cve(4), **ink),
        cve_record(4, ("Quill", "Ink", "< 2.1.0")),
        *pair(5, ink, ink | {"span": ("0", "3.0.0")}),
        cve_record(5, ("Quill", "Ink", "< 2.1.0")),
        *pair(6, ink | {"span": ("0", "2.0.0-beta.1")}, ink | {"span": ("0", "2.0.0-beta.4")}),
    )
    assert labels_and_matches(embedded) == {
        (cve(1), "range-disagree"): ("verdict", True),
        (cve(2), "package-disagree"): ("verdict", True),
        (cve(3), "status-disagree"): ("verdict", True),
        (cve(4), "range-disagree"): ("fix", False),
        (cve(5), "range-disagree"): ("verdict", True),
        (cve(6), "range-disagree"): ("verdict", True),
    }
