from datetime import timedelta

import pytest

from concelier_pipeline.feeds.live import cve as cve_feed
from concelier_pipeline_tests.formats.samples import cve5
from concelier_pipeline_tests.support.feed_servers import Reply, publish_cve
from concelier_pipeline_tests.support.records import cve

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def records(*numbers):
    return [cve5() | {"cveMetadata": {"cveId": cve(number), "state": "PUBLISHED"}} for number in numbers]


BASELINE = records(*range(1, 21))


@pytest.fixture
def feed(feeds, service, clock):
    publish_cve(service, clock.now - 2 * HOUR, delta=records(21), baseline=BASELINE)
    assert feeds.sync(f"cve={service.url}") == {"added": 21}
    service.paths()
    return f"cve={service.url}"


def test_release_assets_are_followed_to_their_host(feeds, service, elsewhere, clock):
    for path in publish_cve(elsewhere, clock.now, delta=[], baseline=BASELINE):
        service.files[path] = Reply(302, headers={"Location": elsewhere.url + path})
    assert feeds.sync(f"cve={service.url}") == {"added": 20}
    assert service.paths() == [
        "/cve_2025-03-10_1200Z/2025-03-10_delta_CVEs_at_1200Z.zip",
        "/cve_2025-03-10_1200Z/2025-03-10_all_CVEs_at_midnight.zip.zip",
    ]


def test_days_away_are_made_up_from_closing_deltas(feeds, service, clock, feed):
    publish_cve(service, clock.now, closing=records(21, 22))
    publish_cve(service, clock.now + DAY, closing=records(23))
    clock.now += 2 * DAY
    publish_cve(service, clock.now, delta=records(24))
    assert feeds.sync(feed) == {"added": 3}


def test_a_closing_delta_that_is_not_out_yet_is_read_later(feeds, service, clock, feed):
    first_day = clock.now
    publish_cve(service, first_day + 11 * HOUR, delta=records(22))
    clock.now += 12 * HOUR
    publish_cve(service, clock.now, delta=[])
    assert feeds.sync(feed) == {"added": 1}
    publish_cve(service, first_day, closing=records(22, 23))
    assert feeds.sync(feed) == {"added": 1}


def test_a_day_that_is_missing_for_good_takes_a_baseline(feeds, service, clock, feed):
    clock.now += 3 * DAY
    publish_cve(service, clock.now, delta=[])
    assert "no baseline since 2025-03-11" in feeds.refresh(feed).error
    publish_cve(service, clock.now, baseline=BASELINE + records(21, 22))
    assert feeds.sync(feed) == {"added": 1}


def test_the_next_days_baseline_brings_what_deltas_left_out_and_removes(feeds, service, clock, feed):
    publish_cve(service, clock.now, closing=[])
    clock.now += 12 * HOUR
    publish_cve(service, clock.now, delta=[], baseline=BASELINE[1:] + records(21, 22))
    assert feeds.sync(feed) == {"added": 1, "removed": 1}
    service.paths()
    clock.now += 2 * HOUR
    publish_cve(service, clock.now, delta=records(23), baseline=BASELINE[1:] + records(21, 22))
    assert feeds.sync(feed) == {"added": 1}
    assert not any("all_CVEs" in path for path in service.paths())


def test_a_baseline_from_before_a_delta_that_was_read_removes_nothing(feeds, elsewhere, clock, feed):
    publish_cve(elsewhere, clock.now, delta=[], baseline=BASELINE)
    assert feeds.sync(f"cve={elsewhere.url}") == {}


def test_a_held_baseline_can_be_allowed(feeds, service, clock, feed):
    clock.now += 7 * DAY
    publish_cve(service, clock.now, delta=[], baseline=BASELINE[:5])
    assert feeds.sync(feed) == {}
    assert feeds.sync(feed, allow_removals=True) == {"removed": 16}


def test_the_service_itself_must_have_a_recent_release(feeds, service, clock, feed, monkeypatch):
    monkeypatch.setattr(cve_feed, "default_base", lambda _: f"{service.url}/")
    clock.now += 8 * DAY
    error = feeds.refresh(feed).error
    assert error.startswith("found no release")
    assert error.endswith("since 2025-03-11")


def test_hours_with_no_release_are_passed_over(feeds, mirror, clock):
    publish_cve(mirror, clock.now - DAY, delta=records(21), baseline=BASELINE)
    assert feeds.sync(f"cve={mirror.url}") == {"added": 21}


def test_a_refusal_is_told_if_nothing_is_found(feeds, mirror, clock, monkeypatch):
    monkeypatch.setattr(cve_feed, "MIRROR_LOOK_BACK", DAY)
    error = feeds.refresh(f"cve={mirror.url}").error
    assert (error.startswith("found no release"), "HTTP 403" in error) == (True, mirror.absent == 403)


def test_baselines_alone_are_read_once_each(feeds, mirror, clock, monkeypatch):
    feed = f"cve={mirror.url}"
    publish_cve(mirror, clock.now - 3 * HOUR, baseline=BASELINE)
    assert feeds.sync(feed) == {"added": 20}
    assert feeds.fetch(feed)["cve"].outcome == "unchanged"
    clock.now += DAY
    publish_cve(mirror, clock.now, baseline=BASELINE[1:])
    assert feeds.sync(feed) == {"removed": 1}
    monkeypatch.setattr(cve_feed, "MIRROR_LOOK_BACK", DAY)
    mirror.files.clear()
    assert "found no release" in feeds.refresh(feed).error


@pytest.mark.parametrize(("in_folder", "days"), [(False, 9), (True, 400)])
@pytest.mark.parametrize("delta", [None, []])
def test_an_old_copy_is_read_and_its_age_told(feeds, service, clock, tmp_path, in_folder, days, delta):
    made = clock.now - days * DAY
    publish_cve(service, made, delta=delta, baseline=BASELINE)
    feed = f"cve={service.copy_to(tmp_path / 'gap') if in_folder else service.url}"
    warnings = [f"its newest release is from {made:%Y-%m-%d}"]
    for changes in ({"added": 20}, {}):
        result = feeds.refresh(feed)
        assert (result.error, result.changes, result.warnings) == (None, changes, warnings)


def test_an_old_baseline_is_brought_on_by_closing_deltas(feeds, service, clock, tmp_path):
    publish_cve(service, clock.now - 10 * DAY, baseline=BASELINE)
    for days in range(1, 11):
        publish_cve(service, clock.now - days * DAY, closing=records(20 + days))
    assert feeds.sync(f"cve={service.copy_to(tmp_path / 'gap')}") == {"added": 30}
