from typing import get_args

from msgspec.structs import replace

from concelier_pipeline.model.linkset import REASONS, Rule
from concelier_pipeline.settings import TenantSettings
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.records import cve, osv

A = cve(1)


def order(pipeline):
    return [(place["advisoryId"], place["decidedBy"]) for place in pipeline.show(A)["precedence"]]


def test_each_rule_decides_in_its_turn_and_recency_never_does(pipeline):
    pipeline.run(
        osv("GHSA-gone", A, withdrawn="2025-01-09T00:00:00Z", day=9),
        osv("BIT-1", A, package="widget", span=("1.0.0", "1.0.1"), day=8),
        osv("GO-no-range", A, day=7),
        osv("PYSEC-2", A, package="widget", day=6),
        osv("PYSEC-1", A, package="widget"),
        osv("GHSA-reviewed", A, package="widget", database_specific={"github_reviewed": True}),
        osv("RUSTSEC-narrow", A, package="widget", span=("1.9.0", "1.10.0")),
    )
    assert order(pipeline) == [
        ("RUSTSEC-narrow", "range"),
        ("GHSA-reviewed", "confidence"),
        ("PYSEC-1", "lexical"),
        ("PYSEC-2", "range"),
        ("GO-no-range", "rank"),
        ("BIT-1", "status"),
        ("GHSA-gone", None),
    ]
    assert pipeline.show(A)["source"] == "rustsec"


def test_a_new_ranking_rebuilds_what_it_changes_and_emits_no_observation_event(pipeline):
    pipeline.run(osv("GHSA-a", A), osv("BIT-1", A), osv("GHSA-b", cve(2)))
    pipeline.settings = replace(pipeline.settings, tenants={"default": TenantSettings(ranks={"bit": 0})})
    ran = pipeline.run()
    assert order(pipeline) == [("BIT-1", "rank"), ("GHSA-a", None)]
    assert (ran.linked.written, ran.emitted.emitted) == (1, 0)
    assert [entry["source"] for entry in pipeline.export("cache")] == ["bit", "ghsa"]


def test_the_fixtures_reach_every_rule_and_every_reason_but_that_of_packages(pipeline):
    pipeline.run(FIXTURES)
    linksets = pipeline.export("linksets")
    reasons = {conflict["reason"] for one in linksets for conflict in one["conflicts"]}
    assert reasons == set(REASONS) - {"package-disagree"}
    assert {place["decidedBy"] for one in linksets for place in one["precedence"]} == {*get_args(Rule), None}
    for observation in pipeline.export("observations"):
        assert observation["provenance"]["collector"] == f"{observation['source']}-fixture"
        assert observation["provenance"]["fetch_time"] == "2025-11-20T00:00:00.000000Z"
        assert observation["confidence"] > 0.5
