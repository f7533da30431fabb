"""`first_seen_at` in the table `members`."""

import pandas as pd

from concelier_pipeline import Advisories
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.records import cve, osv

SNAPSHOT = {"feed": "mirror", "snapshot": True, "allow_removals": True}


def first_seen(as_of=None):
    members = Advisories(as_of=as_of).members()
    return {row.advisory_id: None if pd.isna(row.first_seen_at) else row.first_seen_at for row in members.itertuples()}


def test_what_a_feeds_first_run_brought_has_no_date(pipeline):
    pipeline.run(osv("GHSA-a", cve(1)))
    pipeline.run(osv("GHSA-b", cve(2)), osv("GO-1", cve(2)))
    pipeline.run(osv("GHSA-c", cve(3)), osv("GHSA-b", cve(2), day=2), **SNAPSHOT)
    arrived = Advisories().history("GHSA-b")["at"].min()
    assert first_seen() == {"GHSA-a": None, "GHSA-b": arrived, "GO-1": None, "GHSA-c": None}
    assert first_seen(arrived) == {"GHSA-a": None, "GHSA-b": arrived, "GO-1": None}


def test_a_record_that_comes_back_keeps_its_first_date(embedded):
    old, new = osv("GHSA-a"), osv("GHSA-b")
    embedded.run(old, **SNAPSHOT)
    embedded.run(old, new, **SNAPSHOT)
    before = first_seen()
    embedded.run(osv("GHSA-c"), **SNAPSHOT)
    embedded.run(old, new, **SNAPSHOT)
    assert first_seen() == before
    assert (before["GHSA-a"], bool(before["GHSA-b"])) == (None, True)


def test_in_a_backfill_only_the_first_commit_has_no_date(pipeline, tmp_path):
    repository = Repository(tmp_path / "advisories")
    repository.commit("2021-03-01T10:00:00Z", {"a.json": osv("GHSA-a")})
    repository.commit("2021-03-01T11:00:00Z", {"b.json": osv("GHSA-b", published="2015-01-01T00:00:00Z")})
    repository.commit("2021-04-01T09:00:00Z", {"c.json": osv("GO-1"), "a.json": osv("GHSA-a", day=2)})
    pipeline.backfill(advisories=repository)
    assert first_seen() == {
        "GHSA-a": None,
        "GHSA-b": pd.Timestamp("2021-03-01T11:00:00Z"),
        "GO-1": pd.Timestamp("2021-04-01T09:00:00Z"),
    }
    arrivals = [
        Advisories().history(name).query("change == 'created'").why.notna().item() for name in ("GHSA-a", "GO-1")
    ]
    assert arrivals == [True, False]
