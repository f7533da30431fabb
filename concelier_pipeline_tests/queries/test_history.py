import json

import pytest

from concelier_pipeline.model.errors import AmbiguousError, NotFoundError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.stages.link import events as linkset_changes
from concelier_pipeline.stages.link.build import link
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.policies import set_policy
from concelier_pipeline_tests.support.reads import cost_of
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, OTHER_HIGH, cve, kev, osv

SNAPSHOT = {"feed": "mirror", "snapshot": True, "allow_removals": True}


def timeline(pipeline, asked):
    with pipeline.store() as store:
        return history(store, asked)


def changes(pipeline, asked, run):
    return [(e.change, e.advisory_id) for e in timeline(pipeline, asked).entries if e.run_id == run.id]


def fields(pipeline, asked, run):
    entries = timeline(pipeline, asked).entries
    return {(e.field, e.about): (e.before, e.after) for e in entries if e.run_id == run.id and e.field}


def test_it_tells_which_field_went_from_what_to_what(pipeline):
    pipeline.run(osv("GHSA-a", cve(1), vector=HIGH, package="widget", urls=["https://a.example"], details="Old."))
    urls = ["https://a.example", "https://b.example"]
    edited = osv("GHSA-a", cve(1), vector=CRITICAL, package="widget", span=("0", "2.1.0"), urls=urls, details="New.")
    run = pipeline.run(edited)
    assert fields(pipeline, "ghsa-A", run) == {
        ("title", None): (("Old.",), ("New.",)),
        ("cvss", None): ((f"7.5 {HIGH}",), (f"9.8 {CRITICAL}",)),
        ("affected", "pkg:npm/widget"): (("introduced 0, fixed 2.0.0",), ("introduced 0, fixed 2.1.0",)),
        ("references", None): ((), ("https://b.example",)),
        ("description", None): (("Old.",), ("New.",)),
    }
    last = timeline(pipeline, cve(1)).entries[-1]
    assert (last.source, last.revision, last.observation_id) == ("ghsa", 2, pipeline.show(cve(1))["observations"][0])
    assert pipeline.show(cve(1), as_of=last.at) == pipeline.show(cve(1))


@pytest.mark.parametrize(
    ("old", "new", "field", "values"),
    [
        ({"credits": [{"name": "A"}]}, {"credits": [{"name": "B"}]}, "$.credits[].name", (("A",), ("B",))),
        ({"extra": [1, 2]}, {"extra": [2, 1]}, "$.extra[]", (("1, 2",), ("2, 1",))),
        ({}, {"related": []}, "$.related", ((), ("(empty)",))),
        ({"extra": 1}, {"extra": False}, "$.extra", (("1",), ("false",))),
    ],
)
def test_an_edit_to_what_we_do_not_derive_is_named(pipeline, old, new, field, values):
    pipeline.run(osv("GHSA-a", **old))
    assert fields(pipeline, "GHSA-a", pipeline.run(osv("GHSA-a", **new))) == {(field, None): values}


def test_a_new_alias_and_a_withdrawal_are_named(embedded):
    embedded.run(osv("GHSA-a", cve(1)))
    embedded.run(osv("GHSA-a", cve(1), "SNYK-1", withdrawn="2025-01-02T00:00:00Z"))
    edits = {e.field: (e.before, e.after) for e in timeline(embedded, "GHSA-a").entries}
    assert (edits["aliases"], edits["status"]) == (((), ("SNYK-1",)), (("active",), ("withdrawn",)))


def test_under_a_cve_a_documents_other_flaws_are_left_out(pipeline):
    def document(second_vector):
        scores = [{"cvss_v3": {"vectorString": vector}, "products": ["p"]} for vector in (HIGH, second_vector)]
        return {
            "document": {
                "csaf_version": "2.0",
                "publisher": {"namespace": "https://vendor.example"},
                "tracking": {"id": "VSA-1", "current_release_date": "2025-01-01T00:00:00Z"},
            },
            "vulnerabilities": [{"cve": cve(n), "scores": [score]} for n, score in enumerate(scores, 1)],
        }

    pipeline.run(document(HIGH))
    run = pipeline.run(document(CRITICAL))
    assert (changes(pipeline, cve(1), run), fields(pipeline, cve(1), run)) == ([("revised", "VSA-1")], {})
    assert list(fields(pipeline, cve(2), run)) == [("cvss", None)]
    assert list(fields(pipeline, "VSA-1", run)) == [("cvss", cve(2))]


def test_conflicts_open_and_close_with_their_values(pipeline):
    pipeline.run(osv("GHSA-a", cve(1), vector=HIGH))
    opened = pipeline.run(osv("GO-1", cve(1), vector=CRITICAL))
    closed = pipeline.run(osv("GO-1", cve(1), vector=OTHER_HIGH))
    entries = [e for e in timeline(pipeline, cve(1)).entries if e.field == "severity-disagree"]
    assert [(e.run_id, e.change, e.before, e.after) for e in entries] == [
        (opened.id, "conflict-opened", (), ("critical", "high")),
        (closed.id, "conflict-closed", ("critical", "high"), ()),
    ]


def test_a_join_brings_the_past_of_the_linkset_that_ended(pipeline):
    alone = pipeline.run(osv("GHSA-a", vector=HIGH), osv("GO-1", "GHSA-a", vector=OTHER_HIGH), osv("PYSEC-1", cve(1)))
    joined = pipeline.run(osv("GHSA-a", cve(1), vector=HIGH))
    assert ("conflict-opened", "GHSA-a") in changes(pipeline, cve(1), alone)
    assert changes(pipeline, "GHSA-a", joined)[:4] == [
        ("revised", "GHSA-a"),
        ("conflict-closed", "GHSA-a"),
        ("joined", cve(1)),
        ("member-added", "GHSA-a"),
    ]
    assert ("member-added", "GO-1") in changes(pipeline, cve(1), joined)


def test_a_record_that_split_off_is_followed_no_further(pipeline):
    pipeline.run(osv("GHSA-a", cve(1)), osv("GO-1", cve(1)))
    split = pipeline.run(osv("GO-1"))
    later = pipeline.run(osv("GO-1", vector=HIGH))
    assert changes(pipeline, cve(1), split) == [("revised", "GO-1"), ("split", cve(1)), ("member-removed", "GO-1")]
    assert changes(pipeline, cve(1), later) == []
    assert [e.revision for e in timeline(pipeline, "GO-1").entries if e.revision] == [1, 2, 3]


def test_a_bundle_that_drops_a_cve_joins_nothing(pipeline):
    pipeline.run(osv("GO-1", cve(1), cve(2)))
    assert changes(pipeline, cve(1), pipeline.run(osv("GO-1", cve(1)))) == [("revised", "GO-1")]


def test_what_is_gone_still_has_a_history_under_each_of_its_ids(pipeline):
    record = osv("GHSA-a", cve(1), "SNYK-1")
    pipeline.run(record, osv("GO-1"), **SNAPSHOT)
    removed = pipeline.run(osv("GO-1"), **SNAPSHOT)
    for asked in (cve(1), "GHSA-a", "snyk-1"):
        assert (timeline(pipeline, asked).advisory_id, timeline(pipeline, asked).removed) == (cve(1), True)
        assert changes(pipeline, asked, removed) == [("removed", "GHSA-a"), ("linkset-removed", cve(1))]
    restored = pipeline.run(record, osv("GO-1"), **SNAPSHOT)
    assert changes(pipeline, "GHSA-a", restored) == [("restored", "GHSA-a"), ("linkset-created", cve(1))]
    assert not timeline(pipeline, "GHSA-a").removed


def test_a_kev_listing_that_has_ended_stays_in_the_flaws_history(embedded):
    embedded.run(osv("GHSA-a", cve(1)), kev(range(1, 11)))
    embedded.run(kev(range(2, 11), day=2))
    entries = timeline(embedded, "GHSA-a").entries
    assert [e.change for e in entries if e.source == "kev" and e.revision] == ["created", "removed"]


def test_a_new_policy_shows_as_a_reranking(pipeline):
    pipeline.run(osv("GHSA-a", cve(1)), osv("GO-1", cve(1)))
    set_policy(pipeline, ranks={"go": 0})
    assert fields(pipeline, cve(1), pipeline.run()) == {("source", None): (("ghsa",), ("go",))}


def test_only_what_was_published_is_shown(pipeline):
    pipeline.run(osv("GHSA-a", cve(1)))
    published = timeline(pipeline, cve(1))
    pipeline.ingest(osv("GHSA-a", cve(1), day=2), osv("GO-1", cve(1)))
    with pipeline.open() as run:
        link(run)
    assert timeline(pipeline, cve(1)) == published
    with pytest.raises(NotFoundError):
        timeline(pipeline, "GO-1")
    assert changes(pipeline, cve(1), pipeline.run()) == [("revised", "GHSA-a"), ("created", "GO-1")]


def test_members_that_an_event_had_no_room_for_are_told(pipeline, monkeypatch):
    monkeypatch.setattr(linkset_changes, "MOST_LISTED", 2)
    records = [f"GO-{n}" for n in range(4)]
    pipeline.run([osv(own, cve(1)) for own in records], osv("GHSA-a", cve(1)))
    run = pipeline.run([osv(own, cve(2)) for own in records])
    assert pipeline.export("events", LINKSET_UPDATED)[-1]["trace"]["truncated"]
    assert [own for change, own in changes(pipeline, cve(1), run) if change == "member-removed"] == records
    assert [own for change, own in changes(pipeline, cve(2), run) if change == "revised"] == records


def test_unknown_and_ambiguous_ids_are_refused(pipeline):
    pipeline.run(osv("GHSA-a", cve(1), "SNYK-1"), osv("GHSA-b", cve(2), "SNYK-1"))
    with pytest.raises(AmbiguousError):
        timeline(pipeline, "SNYK-1")
    for asked in ("GHSA-z", "", "\ud800"):
        with pytest.raises(NotFoundError):
            timeline(pipeline, asked)


def test_its_cost_does_not_grow_with_the_store(embedded):
    def cost_beside(count):
        tenant = embedded.another()
        for day, vector in ((1, HIGH), (2, CRITICAL)):
            others = [osv(f"GHSA-x{n}", cve(n + 2), day=day) for n in range(count)]
            tenant.run(osv("GHSA-a", cve(1), vector=vector), osv("GO-1", cve(1), vector=HIGH), others)
        return cost_of(tenant, lambda store: history(store, "GHSA-a"))

    small, large = cost_beside(5), cost_beside(500)
    assert large[:2] == small[:2]
    assert large[2] < 1.1 * small[2]


def test_real_edits_are_all_named(embedded):
    folder = shared("corpus/revisions")
    embedded.run(folder / "before")
    run = embedded.run(folder / "after")
    expected = {"alias-added": "aliases", "cvss-changed": "cvss", "withdrawn-or-rejected": "status"}
    edits = [edit for edit in json.loads((folder / "CHANGES.json").read_text()) if not edit["file"].startswith("cisa")]
    assert len(edits) > 100
    for edit in edits:
        if not {"deleted-upstream", "bytes-only"} & set(edit["changes"]):
            named = {field for field, _ in fields(embedded, edit["id"], run)}
            assert named, edit
            assert {expected[change] for change in edit["changes"] if change in expected} <= named, edit
