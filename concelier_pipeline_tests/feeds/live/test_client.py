"""What every feed shares, seen through the simplest one."""

import base64
import logging
import time
from email.utils import formatdate

import httpx
import pytest
import stamina

from concelier_pipeline.feeds.live import client
from concelier_pipeline.feeds.live.address import FeedAddress, is_inside
from concelier_pipeline.feeds.live.errors import FeedError
from concelier_pipeline.model.progress import progress_listener
from concelier_pipeline_tests.support.feed_servers import KEV_FILE, Reply, as_json
from concelier_pipeline_tests.support.records import kev

CATALOGUE = as_json(kev(range(1, 13)))
PASSING = {
    "HTTP 429": Reply(429),
    "HTTP 500": Reply(500),
    "HTTP 503": Reply(503),
    "RemoteProtocolError": Reply(200, CATALOGUE, cut_at=500),
    "truncated": Reply(200, CATALOGUE, cut_at=500, announce_length=False),
    "not a whole KEV catalogue": Reply(200, b"<html>Sign in to the Wi-Fi</html>"),
}


@pytest.fixture
def feed(service):
    service.files[KEV_FILE] = CATALOGUE
    return f"kev={service.url}"


@pytest.mark.parametrize("cause", PASSING)
def test_a_passing_fault_is_retried_a_few_times_and_then_loses_nothing(feeds, service, feed, cause, capsys):
    service.faults[KEV_FILE] += [PASSING[cause]] * 3
    assert feeds.sync(feed) == {"added": 12}
    before = feeds.cursor("kev")
    service.paths()
    service.files[KEV_FILE] = PASSING[cause]
    result = feeds.refresh(feed)
    assert cause in result.error
    assert (result.changes, len(service.paths()), feeds.cursor("kev")) == ({}, 4, before)
    assert feeds.statuses()["kev"].last_error == result.error
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("status", [304, 401, 403, 404])
def test_a_refusal_is_not_retried_and_its_message_is_told(feeds, service, feed, status):
    service.files[KEV_FILE] = Reply(status, headers={"message": "Not today."})
    error = feeds.refresh(feed).error
    assert f"HTTP {status}" in error
    assert "(Not today.)" in error
    assert len(service.asked) == 1


@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_is_obeyed(feeds, service, feed, dated, monkeypatch):
    def busy(_):
        return Reply(429, headers={"Retry-After": formatdate(time.time() + 90, usegmt=True) if dated else "90"})

    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    service.faults[KEV_FILE].append(busy)
    with stamina.set_testing(False):
        assert feeds.sync(feed) == {"added": 12}
    assert 88 <= max(waits) <= 90


def test_a_long_retry_after_ends_the_fetch(feeds, service, feed):
    service.faults[KEV_FILE].append(Reply(503, headers={"Retry-After": "7200"}))
    assert "come back in 7,200 s" in feeds.refresh(feed).error


def test_a_silent_server_times_out(feeds, service, feed, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", httpx.Timeout(0.03, connect=20))
    service.files[KEV_FILE] = Reply(200, CATALOGUE, delay=2)
    assert "ReadTimeout" in feeds.refresh(feed).error


def test_an_oversized_file_is_refused_at_once(feeds, service, feed):
    service.files[KEV_FILE] = Reply(200, CATALOGUE, {"Content-Length": str(1 << 40)}, announce_length=False)
    assert "larger than the limit of 1,024 MiB" in feeds.refresh(feed).error


@pytest.mark.parametrize("etags", [True, False])
def test_an_unchanged_file_is_not_downloaded_again(feeds, service, feed, etags):
    service.etags = etags
    feeds.sync(feed)
    first = feeds.statuses()["kev"].last_success
    assert feeds.sync(feed) == {}
    assert service.statuses == [200, 304]
    assert feeds.statuses()["kev"].last_success > first


def test_progress_is_reported(feeds, feed):
    told = []
    token = progress_listener.set(lambda *progress: told.append(progress))
    feeds.fetch(feed)
    progress_listener.reset(token)
    assert told[-1] == (f"Fetching kev: {KEV_FILE[1:]} (KiB)", len(CATALOGUE) >> 10, len(CATALOGUE) >> 10)


def test_a_proxy_is_taken_from_the_environment(feeds, service, elsewhere, feed, monkeypatch):
    elsewhere.files[KEV_FILE] = CATALOGUE
    monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
    assert feeds.sync(feed) == {"added": 12}
    assert (service.paths(), elsewhere.paths()) == ([], [KEV_FILE])


def test_credentials_follow_a_redirect_only_within_the_host(feeds, service, elsewhere, caplog):
    caplog.set_level(logging.INFO)
    service.files[KEV_FILE] = Reply(301, headers={"Location": "/moved.json"})
    service.files["/moved.json"] = Reply(302, headers={"Location": f"{elsewhere.url}/asset?signature=1"})
    elsewhere.files["/asset"] = CATALOGUE
    assert feeds.sync(f"kev={service.url.replace('//', '//ann:p%40ss@')}?token=hush") == {"added": 12}
    login = "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert [(one.headers["authorization"], one.query) for one in service.asked] == [(login, {"token": "hush"})] * 2
    assert [("authorization" in one.headers, one.query) for one in elsewhere.asked] == [(False, {"signature": "1"})]
    assert "hush" not in caplog.text


def test_a_server_that_repeats_credentials_does_not_get_them_into_an_error(feeds, service):
    path = "/0123456789abcdefgh"
    service.files[path + KEV_FILE] = Reply(401, headers={"message": f"bad p@ss or hush for {path}"})
    error = feeds.refresh(f"kev={service.url.replace('//', '//ann:p%40ss@')}{path}?token=hush").error
    assert error.endswith("(bad *** or *** for /***)")
    assert path not in error


def test_a_redirect_loop_ends(feeds, service, feed):
    service.files[KEV_FILE] = Reply(302, headers={"Location": KEV_FILE})
    assert "more than 10 redirects" in feeds.refresh(feed).error


@pytest.mark.parametrize(
    ("base", "location"),
    [
        ("https://feed.example", "http://feed.example/a"),
        ("http://feed.example", "file:///a.json"),
        ("http://feed.example", "http://localhost/a"),
        ("http://feed.example", "http://2130706433/a"),
        ("http://feed.example", "http://[::ffff:127.0.0.1]/a"),
        ("http://127.0.0.1", "http://169.254.0.9/a"),
    ],
)
def test_redirects_that_are_refused(base, location):
    address = FeedAddress(base)
    with pytest.raises(FeedError, match="refused a redirect"):
        address.redirected(address.url, location)
    assert address.redirected(address.url, "https://cdn.example/a") == "https://cdn.example/a"


@pytest.mark.parametrize(
    "link",
    [
        "../b.json",
        "%2e%2e/b.json",
        "..%2fb.json",
        "%252e%252e/b.json",
        "..%5cb.json",
        "/csaf2/b.json",
        "//b.example/csaf/b.json",
        "http://a.example/csaf/b.json",
        "https://a.example:8/csaf/b.json",
    ],
)
def test_links_that_leave_a_folder(link):
    folder = httpx.URL("https://a.example/csaf/")
    assert not is_inside(folder.join(link), folder)
    assert is_inside(folder.join("2025/a..b.json"), folder)


def test_an_unusable_proxy_fails_the_feed_without_its_password(feeds, feed, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "gopher://ann:hush@127.0.0.1")
    error = feeds.refresh(feed).error
    assert "HTTP_PROXY" in error
    assert "hush" not in error
