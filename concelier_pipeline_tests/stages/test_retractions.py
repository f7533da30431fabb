"""What a source takes back leaves the linksets, the cache and the findings, and takes nothing else with it."""

from concelier_pipeline_tests.support.matching import finding, sides, verdicts
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, kev, osv

A = cve(1)
WIDGET = "pkg:npm/widget@1.0.0"
# The last is about the widget.
TEN = [*(osv(f"GO-{number}") for number in range(9)), osv("GO-9", A, package="widget")]
SNAPSHOT = {"feed": "mirror", "snapshot": True}


def test_an_alias_that_becomes_an_upstream_id_splits_the_linkset_and_its_cache_entry(embedded):
    def cached():
        return {entry["advisoryId"]: len(entry["observations"]) for entry in embedded.export("cache")}

    embedded.run(osv("GHSA-a", A), osv("GO-1", A))
    assert cached() == {A: 2}
    embedded.run(osv("GO-1", upstream=[A], day=2))
    assert cached() == {A: 1, "GO-1": 1}
    assert embedded.show(A)["relationships"] == [{"type": "upstream", "source": "GO-1", "target": A}]


def test_a_withdrawn_duplicate_takes_its_conflicts_and_its_wider_range_with_it(embedded):
    duplicate = osv("GHSA-b", A, vector=CRITICAL, package="widget", span=("0", "3.0.0"))
    embedded.run(osv("GHSA-a", A, vector=MEDIUM, package="widget"), duplicate)
    assert set(embedded.conflicts(A)) == {"cvss-disagree", "severity-disagree"}
    assert verdicts(embedded, "pkg:npm/widget@2.5.0") == {A: "affected"}

    assert embedded.run(duplicate | {"withdrawn": "2025-01-02T00:00:00Z"}).emitted.emitted == 1
    assert (embedded.conflicts(A), verdicts(embedded, "pkg:npm/widget@2.5.0")) == ({}, {})
    assert sides(finding(embedded, WIDGET)) == {"GHSA-a": "affected"}
    withdrawals = {one["advisoryId"]: one.get("withdrawnAt") for one in embedded.export("observations")}
    assert withdrawals == {"GHSA-a": None, "GHSA-b": "2025-01-02T00:00:00.000000Z"}


def test_a_flaw_that_leaves_kev_is_no_longer_known_exploited_but_still_found(embedded):
    def exploited():
        return embedded.show(A)["knownExploited"], finding(embedded, WIDGET).known_exploited

    embedded.run(osv("GHSA-a", A, vector=MEDIUM, package="widget"), kev(range(1, 11)))
    assert (exploited(), embedded.conflicts(A)) == ((True, True), {})
    embedded.run(kev(range(2, 12), day=2))
    assert (exploited(), embedded.conflicts(A)) == ((False, False), {})
    assert verdicts(embedded, WIDGET) == {A: "affected"}


def test_a_removed_record_gives_no_finding_until_it_returns(embedded):
    for records, expected in ((TEN, {A: "affected"}), (TEN[:9], {}), (TEN, {A: "affected"})):
        embedded.run(*records, **SNAPSHOT)
        assert verdicts(embedded, WIDGET) == expected


def test_a_held_snapshot_hides_no_finding_and_announces_nothing(embedded):
    embedded.run(*TEN, **SNAPSHOT)
    ran = embedded.run(*TEN[:3], **SNAPSHOT)
    assert (list(ran.observed.held), ran.emitted.emitted) == (["mirror"], 0)
    assert verdicts(embedded, WIDGET) == {A: "affected"}
