import gzip

from concelier_pipeline import Advisories
from concelier_pipeline_tests.support.feed_servers import Reply
from concelier_pipeline_tests.support.records import epss_text, osv

CURRENT = "/epss_scores-current.csv.gz"


def publish(service, day, cut=None):
    dated = f"/epss_scores-2025-06-{day:02}.csv.gz"
    service.files[CURRENT] = Reply(302, headers={"Location": dated[1:]})
    service.files[dated] = gzip.compress(epss_text(day, {1: 0.5}).encode())[:cut]


def days_held(feeds):
    feeds.pipeline.run()
    return Advisories().epss().date.tolist()


def test_each_day_replaces_the_last_and_a_cut_one_nothing(feeds, service):
    for day in (1, 2):
        publish(service, day)
        assert feeds.sync(f"epss={service.url}") == {}
        assert days_held(feeds) == [f"2025-06-0{day}"]
    assert feeds.fetch(f"epss={service.url}")["epss"].outcome == "unchanged"
    publish(service, 3, cut=-9)
    assert "not a whole EPSS file" in feeds.refresh(f"epss={service.url}{CURRENT}").error
    assert days_held(feeds) == ["2025-06-02"]


def test_a_stale_epss_feed_fails_no_gate(embedded, home):
    embedded.run(osv("GHSA-a", package="widget"))
    (home / "concelier.toml").write_text('[tenants.default]\nfeeds = ["epss", "kev"]')
    assert [feed["name"] for feed in Advisories().match_report("pkg:npm/widget@1.0.0")["staleFeeds"]] == ["kev"]
