from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from concelier_pipeline.linking import membership
from concelier_pipeline.model.errors import AmbiguousError, NotFoundError
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

A, B = cve(1), cve(2)


def test_records_that_name_one_cve_share_its_linkset(pipeline):
    pipeline.run(osv("GHSA-a", A), osv("PYSEC-1", A.lower()), osv(A))
    assert pipeline.members() == {A: {"GHSA-a", "PYSEC-1", A}}


def test_a_record_whose_own_id_is_a_cve_names_no_other(pipeline):
    pipeline.run(osv(A, B), osv(B))
    assert pipeline.members() == {A: {A}, B: {B}}


def test_a_chain_without_a_cve_stands_under_its_smallest_own_id(pipeline):
    pipeline.run(osv("GO-3", "X-1"), osv("GO-2", "x-1", "X-2"), osv("RUSTSEC-1", "X-2", "AAA-0"))
    assert pipeline.members() == {"GO-2": {"GO-2", "GO-3", "RUSTSEC-1"}}


def test_a_group_between_two_cves_is_a_bundle_and_does_not_fuse_them(pipeline):
    pipeline.run(osv("GHSA-a", A), osv("GHSA-b", B), osv("GO-1", "GHSA-a", "GHSA-b"))
    assert pipeline.members() == {A: {"GHSA-a", "GO-1"}, B: {"GHSA-b", "GO-1"}, "GO-1": {"GO-1"}}
    assert pipeline.show("GO-1")["covers"] == [A, B]


def test_a_stand_in_for_an_alias_links_nothing(embedded):
    observed = embedded.run(osv("GHSA-a", A, "N/A", "none"), osv("GO-1", "N/A", "none")).observed
    assert (embedded.members(), observed.warned) == ({A: {"GHSA-a"}, "GO-1": {"GO-1"}}, 4)


def test_a_group_that_would_be_everywhere_stands_alone(embedded, monkeypatch):
    monkeypatch.setattr(membership, "MOST_MEMBERSHIPS", 4)
    embedded.run(osv("GHSA-a", A, "X-1"), osv("GHSA-b", B, "X-1"), osv("GO-1", "X-1"), osv("GO-2", "X-1"))
    assert embedded.members()[A] == {"GHSA-a", "GO-1", "GO-2"}
    embedded.run(osv("GO-3", "X-1"))
    assert embedded.members() == {A: {"GHSA-a"}, B: {"GHSA-b"}, "GO-1": {"GO-1", "GO-2", "GO-3"}}


def test_what_a_bundle_says_in_general_counts_only_for_packages_that_nobody_else_names(pipeline):
    pipeline.run(
        osv("GHSA-a", A, vector=MEDIUM, package="widget"),
        osv("GO-1", A, B, vector=CRITICAL, package="widget", span=("0", "9.0.0")),
    )
    named, unnamed = pipeline.show(A), pipeline.show(B)
    assert named["conflicts"] == []
    assert {one["source"] for one in named["normalized"]["ranges"] + named["normalized"]["severities"]} == {"ghsa"}
    assert unnamed["normalized"]["purls"] == ["pkg:npm/widget"]


def test_neither_another_bundle_nor_a_withdrawn_record_hides_a_bundles_package(pipeline):
    gone = osv("GHSA-a", A, package="widget", withdrawn="2025-01-01T00:00:00Z")
    pipeline.run(gone, osv("GO-1", A, B, package="widget"), osv("PYSEC-1", A, B, package="widget"))
    assert {one["source"] for one in pipeline.show(A)["normalized"]["ranges"]} == {"go", "pysec"}


def test_relationships_show_from_both_ends_and_follow_edits(pipeline):
    pipeline.run(osv("GHSA-a", A))
    pipeline.run(osv("USN-1", upstream=[A], related=["ghsa-A"]))
    edges = [
        {"type": "related", "source": "USN-1", "target": "ghsa-A"},
        {"type": "upstream", "source": "USN-1", "target": A},
    ]
    assert pipeline.members() == {A: {"GHSA-a"}, "USN-1": {"USN-1"}}
    assert pipeline.show(A)["relationships"] == pipeline.show("USN-1")["relationships"] == edges
    pipeline.run(osv("USN-1", day=2))
    assert pipeline.show(A)["relationships"] == []


def test_a_look_up_goes_by_own_ids_then_aliases_and_never_picks_one_of_several(pipeline):
    pipeline.run(osv("GHSA-a", A, "BUG-1"), osv("GHSA-b", B, "BUG-1", "GHSA-a"), osv("GO-1", A, B, "GHSA-b", "X-9"))
    assert [pipeline.show(name)["advisoryId"] for name in (A.lower(), "ghsa-A", "GHSA-b", "go-1")] == [A, A, B, "GO-1"]
    for name, choices in (("BUG-1", [A, B]), ("X-9", [A, B, "GO-1"])):
        with pytest.raises(AmbiguousError) as error:
            pipeline.show(name)
        assert error.value.choices == choices
    with pytest.raises(NotFoundError):
        pipeline.show("GHSA-c")


def plain_reading(records):
    """The rules of membership, applied to everything at once in the simplest way."""
    ids = {r["id"]: {r["id"], *r["aliases"]} for r in records}
    cves = {own: {own} if own.startswith("CVE") else {n for n in ids[own] if n.startswith("CVE")} for own in ids}
    homes = {own: set(cves[own]) for own in ids}
    for start in (own for own in ids if not cves[own]):
        group, names = set(), set(ids[start])
        while more := {own for own in ids if not cves[own] and ids[own] & names} - group:
            group |= more
            names = names.union(*(ids[own] for own in more))
        neighbours = [own for own in ids if cves[own] and ids[own] & names]
        homes[start] = {name for own in neighbours if len(cves[own]) == 1 for name in cves[own]}
        if not homes[start]:
            for own in (start, *neighbours):
                homes[own].add(min(group))
    linksets = defaultdict(set)
    for own, found in homes.items():
        for home in found | ({own} if len(found) > 1 else set()):
            linksets[home].add(own)
    return dict(linksets)


NAMES = st.sampled_from([A, B, cve(3), "GHSA-a", "GHSA-b", "GO-1", "GO-2", "PYSEC-1", "X-1"])
EDITS = st.tuples(NAMES, st.lists(NAMES, max_size=3), st.lists(NAMES, max_size=1))


@settings(max_examples=120)
@given(st.lists(st.lists(EDITS, min_size=1, max_size=5, unique_by=lambda edit: edit[0]), min_size=1, max_size=4))
def test_edits_over_several_runs_give_the_plain_reading_of_the_current_records(embedded, runs):
    pipeline, current = embedded.another(), {}
    for day, edits in enumerate(runs, 1):
        records = [osv(own, *aliases, related=related, day=day) for own, aliases, related in edits]
        current |= {record["id"]: record for record in records}
        # A store this small is checked whole, so a linkset that the run failed to touch stops it.
        pipeline.run(*records)
        assert pipeline.members() == plain_reading(list(current.values()))
