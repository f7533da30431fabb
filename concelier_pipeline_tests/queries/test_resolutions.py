import pandas as pd
import pytest

from concelier_pipeline import Advisories
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

SNAPSHOT = {"feed": "mirror", "snapshot": True, "allow_removals": True}
GHSA, GO = osv("GHSA-a", cve(1), vector=CRITICAL), osv("GO-1", cve(1), vector=MEDIUM, day=2)


def closed(reason, as_of=None):
    rows = Advisories(as_of=as_of).resolutions().query(f"reason == '{reason}'")
    return rows[["how", "changed_by", "kept_by"]].to_numpy().tolist()


def test_the_one_who_changed_its_claim_yielded_and_not_one_who_edited_something_else(pipeline):
    opened = pipeline.run(GHSA, GO)
    pipeline.run(GO | {"summary": "Still medium", "modified": "2025-01-05T00:00:00Z"})
    pipeline.run(GHSA | {"summary": "New"}, osv("GO-1", cve(1), vector=CRITICAL, day=12))
    assert closed("severity-disagree") == closed("cvss-disagree") == [["revised", ["go"], ["ghsa"]]]
    row = Advisories().resolutions().iloc[-1]
    assert (row["values"], row.days_upstream) == (["critical", "medium"], 10)
    assert row.days_open == pytest.approx((row.closed_at - row.opened_at).total_seconds() / 86400)
    assert row.opened_at == Advisories().history(cve(1)).query("change == 'conflict-opened'")["at"].min()
    assert closed("severity-disagree", opened.id) == []


@pytest.mark.parametrize(
    ("later", "how"),
    [
        ([GO | {"withdrawn": "2025-01-03T00:00:00Z"}], "withdrawn"),
        ([], "removed"),
        ([GO | {"aliases": [cve(2)]}], "regrouped"),
        ([GO | {"aliases": [cve(1), cve(2)]}], "regrouped"),
    ],
)
def test_other_ways_to_end_a_conflict(embedded, later, how):
    embedded.run(GHSA, GO, **SNAPSHOT)
    embedded.run(GHSA, *later, **SNAPSHOT)
    assert closed("severity-disagree") == [[how, ["go"], ["ghsa"]]]


def test_a_conflict_that_opens_again_has_a_row_each_time(embedded):
    for day, ends in enumerate([("2.0.0", "1.0.0"), ("1.0.0", "1.0.0"), ("1.0.0", "3.0.0"), ("1.0.0", "1.0.0")], 1):
        named = zip(("GHSA-a", "GO-1"), ends, strict=True)
        embedded.run(*(osv(name, cve(1), package="widget", span=("0", end), day=day) for name, end in named))
    assert closed("range-disagree") == [["revised", ["ghsa"], ["go"]], ["revised", ["go"], ["ghsa"]]]


def test_a_third_source_can_bridge_two(embedded):
    pages = ["https://a.example/1", "https://b.example/1"]
    embedded.run(osv("GHSA-a", cve(1), urls=pages[:1]), osv("GO-1", cve(1), urls=pages[1:]))
    embedded.run(osv("PYSEC-1", cve(1), urls=pages))
    assert closed("reference-disagree") == [["bridged", ["pysec"], ["ghsa", "go"]]]


def test_a_backfill_measures_only_the_conflicts_that_it_saw_open_and_close(pipeline, tmp_path):
    def rated(name, vector, *aliases):
        return {f"{name}.json": osv(name, *aliases, vector=vector)}

    ghsa, go = Repository(tmp_path / "ghsa"), Repository(tmp_path / "go")
    go.commit("2021-01-01", rated("GO-1", MEDIUM, cve(1)) | rated("GO-4", MEDIUM, "GHSA-4"))
    ghsa.commit("2021-02-01", rated("GHSA-1", CRITICAL, cve(1)) | rated("GHSA-4", CRITICAL))
    go.commit("2021-02-05", rated("GO-2", MEDIUM, cve(2)) | rated("GO-3", MEDIUM, cve(3)))
    ghsa.commit("2021-02-10", {k: v for n in (2, 3, 4) for k, v in rated(f"GHSA-{n}", CRITICAL, cve(n)).items()})
    go.commit("2021-02-20", {k: v for n in (1, 2, 4) for k, v in rated(f"GO-{n}", CRITICAL, cve(n)).items()})
    ghsa.commit("2021-03-01", rated("GHSA-3", MEDIUM, cve(3)))
    pipeline.backfill(ghsa=ghsa, go=go)
    rows = Advisories().resolutions().query("reason == 'severity-disagree' and how == 'revised'")
    assert {
        row.linkset: (None if pd.isna(row.days_open) else row.days_open, row.kept_by) for row in rows.itertuples()
    } == {
        # It was there when GitHub's history began.
        cve(1): (None, ["ghsa"]),
        cve(2): (10, ["ghsa"]),
        # Go's history had ended, so Go may have yielded first.
        cve(3): (None, []),
        # It came from the linkset that the records had before they gained a CVE.
        cve(4): (None, ["ghsa"]),
    }
    # On that day, GitHub's history had no commit after the closings.
    assert Advisories(as_of="2021-02-21").resolutions().days_open.isna().all()
