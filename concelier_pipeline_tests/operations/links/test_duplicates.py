"""The queue of suggested duplicates."""

from concelier_pipeline import Advisories
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.links import edit
from concelier_pipeline_tests.support.records import cve, osv

A = cve(1)
RECORDS = (
    osv("GO-1", A, package="widget", summary="Widget runs code"),
    osv("GHSA-a", package="widget", summary=f"Duplicate of {A}", withdrawn="2025-01-01"),
    osv("GHSA-b", package="widget", urls=[f"https://nvd.nist.gov/vuln/detail/{A}"]),
    osv("GHSA-c", package="widget", urls=[f"https://nvd.nist.gov/vuln/detail/{A}"]),
    osv("GHSA-d", summary="Duplicate of GHSA-cccc-ffff-gggg"),
    osv("GHSA-cccc-ffff-gggg", cve(2), cve(3)),
)


def waiting():
    return [pair["record"] for pair in Advisories().duplicates()]


def test_a_refusal_outlasts_new_copies_until_it_is_withdrawn(pipeline):
    pipeline.run(*RECORDS)
    assert waiting() == ["GHSA-b", "GHSA-c", "GHSA-a"]
    Advisories().refuse_duplicate("GHSA-b", A, why="Another function.")
    pipeline.run(RECORDS[2] | {"modified": "2025-02-01T00:00:00Z"})
    assert waiting() == ["GHSA-c", "GHSA-a"]
    assert "GHSA-b" not in {edge["source"] for edge in pipeline.show(A)["relationships"]}
    edit(pipeline, "refusal", "GHSA-b", A, withdraw=True)
    assert waiting() == ["GHSA-b", "GHSA-c", "GHSA-a"]


def test_a_record_that_was_unlinked_is_not_suggested_again(embedded):
    commit = "https://github.com/quill/pad/commit/" + "a" * 40
    embedded.run(
        osv("GO-1", A, package="widget", urls=[commit]), osv("GHSA-a", "GO-1", package="widget", urls=[commit])
    )
    edit(embedded, "unlink", "GHSA-a", "GO-1")
    assert waiting() == []


def test_two_records_that_suggest_each_other_are_one_pair(embedded):
    commit = "https://github.com/quill/pad/commit/" + "a" * 40
    embedded.run(osv("GO-1", package="widget", urls=[commit]), osv("GHSA-a", package="widget", urls=[commit]))
    assert waiting() == ["GO-1"]
    edit(embedded, "refusal", "GHSA-a", "GO-1")
    assert waiting() == []


def test_the_command_shows_the_next_pair_after_each_answer(embedded):
    embedded.run(*RECORDS)
    assert concelier_json("duplicates", "list")["leftOut"] == 1
    printed = concelier("duplicates", "accept", "GHSA-c", A, "--why", "The same.").stdout
    assert f"Saved: GHSA-c is linked to {A}" in printed
    assert f"2 of 2: GHSA-a seems to be a duplicate of {A}" in printed
    assert concelier_json("duplicates", "refuse", "GHSA-a", A, "--why", "No.")["next"]["pair"]["record"] == "GHSA-b"
