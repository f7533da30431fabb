"""What `link` and `unlink` do to linksets, and what they refuse."""

import json

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.operations.test_dump import dumped, restore
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.links import edit, edits
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, erratum, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

A, B = cve(1), cve(2)
OF_A = osv("BIT-1", A, summary="Widget runs code", package="widget", urls=["https://example.org/a"])
STRAY = osv("GHSA-x", summary="Another title", package="widget", urls=["https://example.org/x"])


def test_a_link_is_carried_by_history_events_replay_dumps_and_the_past(pipeline, tmp_path):
    before = pipeline.run_whole(OF_A, STRAY, osv("GHSA-y", B, A.lower().replace("1", "9")))
    outcome = edit(pipeline, "link", "ghsa-X", "bit-1")
    assert outcome.effects.silenced == ()
    assert [move.in_words for move in outcome.linksets] == [f"{A} gains ghsa:GHSA-x", "GHSA-x ends as a linkset"]
    edit(pipeline, "unlink", "GHSA-y", cve(9))
    expected = {A: {"BIT-1", "GHSA-x"}, B: {"GHSA-y"}}
    assert pipeline.members() == expected
    flaw = pipeline.show("GHSA-x")
    assert (flaw["advisoryId"], flaw["title"], flaw["conflicts"]) == (A, "Widget runs code", [])
    assert [member.get("linked") for member in flaw["members"]] == [None, True]
    assert pipeline.show("GHSA-x", as_of=before.id)["membershipEdits"] == []
    assert pipeline.show("GHSA-x", as_of=before.id)["advisoryId"] == "GHSA-x"
    assert ["GHSA-x"] in [event["came_from"] for event in pipeline.export("events", LINKSET_UPDATED)]
    history = Advisories().history(A)
    assert history[history.change == "membership-edited"].author.tolist() == ["curator"]

    digest = pipeline.state().digest
    assert pipeline.run(replay=True).digest == digest
    assert pipeline.faults() == {}
    elsewhere = Pipeline(Settings(home=tmp_path / "elsewhere"))
    restore(elsewhere, dumped(pipeline, tmp_path / "dump.zip"))
    assert (elsewhere.state().digest, edits(elsewhere)) == (digest, edits(pipeline))

    edit(pipeline, "link", "GHSA-x", "BIT-1", withdraw=True)
    edit(pipeline, "unlink", "GHSA-y", cve(9), withdraw=True)
    assert pipeline.state().digest == before.digest
    assert Advisories().changes().advisory_id.str.startswith("LOCAL-").any()


def test_a_finding_that_only_changes_its_flaw_is_previewed_as_moving(embedded, tmp_path):
    embedded.run(osv("BIT-1", A, package="widget"), osv("GHSA-x", package="gadget"))
    (sbom := tmp_path / "shop.json").write_text(json.dumps(cyclonedx("pkg:npm/gadget@1.0.0")))
    Advisories().watch("shop", sbom)
    printed = concelier("link", "GHSA-x", A, "--dry-run").stdout
    assert f"moves to {A}, still affected:\n  GHSA-x pkg:npm/gadget" in printed
    assert "not affected" not in printed
    for withdraw, old, new in ((False, "GHSA-x", A), (True, A, "GHSA-x")):
        effects = Advisories().link("GHSA-x", A, why="One flaw.", withdraw=withdraw)["effects"]
        changes = [*effects["versions"], *effects["watched"]]
        assert {(change["advisoryId"], change["movedTo"]) for change in changes} == {(old, new)}
        assert all(change["before"] == change["after"] for change in changes)
        assert (len(effects["watched"]), effects["silenced"]) == (1, [])


def test_a_finding_that_moves_is_previewed_with_the_verdict_that_it_gets(embedded):
    embedded.run(osv("BIT-1", A, package="widget", span=("0", "1.0.0")), STRAY)
    assert {
        words: lines[0].spans for words, lines in edit(embedded, "link", "GHSA-x", A).effects.by_change().items()
    } == {
        f"moves to {A}, still affected": ["<1.0.0"],
        f"moves to {A}, affected → disputed": [">=1.0.0 <2.0.0"],
    }


def test_a_link_outlasts_new_copies_and_mirrors_and_follows_the_flaw_to_its_cve(embedded):
    embedded.run(osv("RUSTSEC-2", summary="The flaw"), osv("RUSTSEC-1", summary="Its twin"))
    edit(embedded, "link", "RUSTSEC-1", "RUSTSEC-2")
    embedded.run(osv("RUSTSEC-1", summary="Reworded", day=2), osv("GHSA-m", "RUSTSEC-1", summary="A mirror"))
    assert embedded.members() == {"RUSTSEC-2": {"RUSTSEC-1", "RUSTSEC-2", "GHSA-m"}}
    assert embedded.show("GHSA-m")["title"] == "The flaw"
    embedded.run(osv("RUSTSEC-2", A, day=2))
    assert embedded.members() == {A: {"RUSTSEC-1", "RUSTSEC-2", "GHSA-m"}}

    embedded.run(osv("RUSTSEC-1", B, day=3))
    assert embedded.members() == {A: {"RUSTSEC-2"}, B: {"RUSTSEC-1", "GHSA-m"}}
    assert f"would join {A} and {B}" in edits(embedded)[0].cause


def test_an_unlink_holds_against_every_record_that_repeats_the_alias(embedded):
    embedded.run(OF_A, osv("GHSA-x", A), kev([1]))
    outcome = edit(embedded, "unlink", "GHSA-x", A)
    assert outcome.edit.state == "standing"
    assert outcome.notices == ("The findings that move to GHSA-x no longer count as known to be exploited.",)
    embedded.run(osv("GHSA-x", A.lower(), day=2), osv(A, "GHSA-x"), osv("PYSEC-1", "ghsa-x", A))
    embedded.run(osv("GHSA-x", A), source="mirror")
    assert embedded.members() == {A: {A, "BIT-1", "PYSEC-1"}, "GHSA-x": {"GHSA-x"}}
    assert embedded.show(A)["aliases"] == ["BIT-1", "PYSEC-1"]

    embedded.run(osv("GHSA-x", A, "BIT-1", "PYSEC-1", day=3))
    assert embedded.members()["GHSA-x"] == {"GHSA-x"}
    edit(embedded, "unlink", "PYSEC-1", A)
    assert embedded.members() == {A: {A, "BIT-1"}, "GHSA-x": {"GHSA-x", "PYSEC-1"}}


def test_an_unlink_says_when_a_longer_chain_keeps_the_record_in_the_flaw(embedded):
    embedded.run(OF_A, osv("GHSA-x", A, "GO-1"), osv("GO-1", "BIT-1"))
    assert "aliases also join it to GO-1" in edit(embedded, "unlink", "GHSA-x", A).edit.cause
    edit(embedded, "unlink", "GHSA-x", "GO-1")
    assert [listed.state for listed in edits(embedded)] == ["standing", "standing"]


def test_a_record_with_the_wrong_cve_can_be_moved_and_leaves_no_empty_flaw(embedded):
    embedded.run(OF_A, osv("GHSA-x", B))
    with pytest.raises(UsageError, match=f"never merged.*first unlink it from {B}"):
        edit(embedded, "link", "GHSA-x", A)
    edit(embedded, "unlink", "GHSA-x", B)
    edit(embedded, "link", "GHSA-x", A)
    assert embedded.members() == {A: {"BIT-1", "GHSA-x"}}
    with pytest.raises(NotFoundError):
        embedded.show(B)


def test_unlink_finds_the_one_alias_that_joins_a_record_to_the_flaw(embedded):
    embedded.run(OF_A, osv("GO-1", "BIT-1"), osv("GO-2", "GO-1"))
    assert edit(embedded, "unlink", "GO-1", A).edit.flaw == "BIT-1"
    assert embedded.members() == {A: {"BIT-1"}, "GO-1": {"GO-1", "GO-2"}}


def test_what_a_document_says_of_an_ignored_cve_is_still_matched(embedded):
    embedded.run(erratum({1: ["heron"], 2: ["egret"]}), osv("GHSA-c", cve(3)))
    purl = "pkg:rpm/redhat/egret@1.0-1"
    edit(embedded, "unlink", "QSA-1", B)
    assert list(verdicts(embedded, purl)) == ["QSA-1"]
    edit(embedded, "unlink", "QSA-1", A)
    edit(embedded, "link", "QSA-1", cve(3))
    assert list(verdicts(embedded, purl)) == [cve(3)]


def test_what_cannot_be_done_is_refused_and_stores_nothing(embedded):
    bundle, update = osv("GHSA-b", A, B), osv("DSA-1-1", upstream=[A])
    embedded.run(OF_A, STRAY, bundle, update, osv("GO-1", "X-1"), osv("GO-2"), osv("GO-3", B))
    edit(embedded, "link", "GO-2", A)
    revisions = embedded.state().revisions
    for request, words in {
        ("link", A, B): "never merged",
        ("link", A, "GHSA-x"): "give GHSA-x as the record",
        ("link", "BIT-1", "GO-3"): "never merged",
        ("link", "GO-2", B): "first withdraw its link",
        ("link", "BIT-1", "GHSA-x"): f"Link GHSA-x to {A} instead",
        ("link", "BIT-1", A): "already",
        ("link", "GHSA-x", "GHSA-b"): "is a bundle",
        ("link", "DSA-1-1", B): "is an erratum",
        ("link", "GHSA-x", cve(7)): "no linkset has",
        ("link", "X-1", A): "only an alias in GO-1",
        ("link", " ", A): "give the id of the record",
        ("link", "GHSA-x", A, True): "no standing link",
        ("unlink", "GHSA-x", A): "nothing to unlink",
        ("unlink", "GO-2", A): "only a link joins",
        ("refusal", "GHSA-x", A): "not suggested",
    }.items():
        with pytest.raises((UsageError, NotFoundError), match=words):
            edit(embedded, *request)
    assert embedded.state().revisions == revisions


def test_a_write_on_an_outdated_preview_is_refused(embedded):
    embedded.run(OF_A, STRAY)
    seen = edit(embedded, "link", "GHSA-x", A, dry_run=True).seen
    embedded.run(osv("GO-1", "GHSA-x"))
    with pytest.raises(OutdatedError):
        edit(embedded, "link", "GHSA-x", A, seen=seen)
    seen = edit(embedded, "link", "GHSA-x", A, dry_run=True).seen
    embedded.run(osv("GO-2"))
    assert edit(embedded, "link", "GHSA-x", A, seen=seen).saved
    with pytest.raises(OutdatedError, match="already"):
        edit(embedded, "link", "GHSA-x", A, seen=seen)


def test_the_commands_preview_save_list_and_say_when_a_record_stays(embedded):
    embedded.run(OF_A, STRAY, osv("GO-1", A, "GO-2"), osv("GO-2", "BIT-1"))
    assert "GHSA-x ends as a linkset" in concelier("link", "GHSA-x", A, "--dry-run").stdout
    assert "give the reason" in concelier("link", "GHSA-x", A, status=2).stderr
    assert "Nothing was saved" in concelier("unlink", "GO-1", A, "--dry-run", status=3).stdout
    assert edits(embedded) == []
    assert "unlink it from GO-2 as well" in concelier("unlink", "GO-1", A, "--why", "Wrong.", status=3).stdout
    assert concelier_json("unlink", "--list") == Advisories().membership_edits()
