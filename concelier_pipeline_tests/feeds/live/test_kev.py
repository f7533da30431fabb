import pytest

from concelier_pipeline.feeds.live import kev as kev_feed
from concelier_pipeline_tests.support.feed_servers import KEV_FILE, Reply, as_json
from concelier_pipeline_tests.support.records import kev


@pytest.fixture(autouse=True)
def _refused_but_mirrored(service, elsewhere, monkeypatch):
    monkeypatch.setattr(kev_feed, "default_base", lambda _: service.url + KEV_FILE)
    monkeypatch.setattr(kev_feed, "MIRROR", elsewhere.url + KEV_FILE)
    service.files[KEV_FILE] = Reply(403)
    elsewhere.files[KEV_FILE] = as_json(kev(range(20)))


def test_the_mirror_stands_in_for_the_default_address(feeds, elsewhere):
    result = feeds.refresh("kev")
    assert (result.error, result.changes, "HTTP 403" in result.warnings[0]) == (None, {"added": 20}, True)
    elsewhere.files.clear()
    error = feeds.refresh("kev").error
    assert ("HTTP 403" in error, "HTTP 404" in error) == (True, True)


def test_a_mirror_that_lags_removes_nothing(feeds, service, elsewhere):
    service.faults[KEV_FILE].append(as_json(kev(range(21), day=2)))
    assert (feeds.sync("kev"), elsewhere.paths()) == ({"added": 21}, [])
    assert (feeds.sync("kev"), elsewhere.paths()) == ({}, [KEV_FILE])


def test_another_address_has_no_stand_in(feeds, service, elsewhere):
    assert "HTTP 404" in feeds.refresh(f"kev={service.url}/own").error
    assert elsewhere.paths() == []
