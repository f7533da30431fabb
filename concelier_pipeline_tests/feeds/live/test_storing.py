"""From a download to the store: cursors, killed runs, the guard and each feed's status."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from concelier_pipeline.feeds.live.download_folder import FeedFolder
from concelier_pipeline.settings import TenantSettings
from concelier_pipeline.stages.observe import ingest
from concelier_pipeline_tests.support.feed_servers import KEV_FILE, Reply, as_json, publish_osv
from concelier_pipeline_tests.support.kills import Killed
from concelier_pipeline_tests.support.records import kev, osv, write

RECORDS = [osv(f"PYSEC-2099-{number}") for number in range(1, 21)]


def kill(*_):
    raise Killed


@pytest.fixture
def feed(service):
    publish_osv(service, RECORDS)
    return f"osv:PyPI={service.url}"


def test_one_failing_feed_stops_no_other(feeds_on_any_store, service, feed):
    feeds = feeds_on_any_store
    fetched = feeds.fetch(f"kev={service.url}", "folder:own=absent", feed)
    assert [one.outcome for one in fetched.values()] == ["failed", "failed", "snapshot"]
    assert feeds.cursor("osv:PyPI").newest == ""
    assert feeds.ingest().added == 20
    assert feeds.cursor("osv:PyPI").newest == "2025-01-01T00:00:00.000000Z"
    assert [name for name, status in feeds.statuses().items() if status.problems] == ["folder:own", "kev"]


@pytest.mark.parametrize(
    "step", [(FeedFolder, "offer"), (ingest, "observe"), (ingest, "_move_cursor"), (FeedFolder, "release")]
)
def test_a_run_killed_at_any_step_is_made_good_by_the_next(feeds, service, feed, monkeypatch, home, step):
    feeds.sync(feed)
    publish_osv(service, [*RECORDS, osv("PYSEC-2099-21")])
    with monkeypatch.context() as patch:
        patch.setattr(*step, kill)
        with pytest.raises(Killed):
            feeds.refresh(feed)
    publish_osv(service, [*RECORDS, osv("PYSEC-2099-21"), osv("PYSEC-2099-22")])
    feeds.sync(feed)
    assert feeds.pipeline.state().revisions == 22
    assert [path.name[:7] for path in home.glob("feeds/*/*/*") if path.is_dir()] == ["memory-"]


def test_a_waiting_download_outlasts_a_failed_fetch(feeds, service, feed):
    feeds.fetch(feed)
    service.files.clear()
    assert feeds.refresh(feed).changes == {"added": 20}
    assert "HTTP 404" in feeds.statuses()["osv:PyPI"].last_error


def test_a_download_damaged_on_disk_moves_no_cursor(feeds, feed, home):
    feeds.fetch(feed)
    (archive,) = home.glob("feeds/*/*/ready/[0-9]*")
    archive.write_bytes(b"")
    assert feeds.ingest().read == 0
    assert feeds.sync(feed) == {"added": 20}


def test_an_increment_does_not_stand_in_for_a_deleted_store(feeds, service, feed, home):
    feeds.sync(feed)
    publish_osv(service, [*RECORDS, osv("PYSEC-2099-21")])
    feeds.fetch(feed)
    for path in home.iterdir():
        if path.name != "feeds":
            shutil.rmtree(path)
    assert feeds.ingest().read == 0
    assert feeds.sync(feed) == {"added": 21}


def test_runs_at_once_do_no_harm(feeds_on_any_store, feed):
    feeds = feeds_on_any_store
    feeds.ingest()
    with ThreadPoolExecutor(3) as pool:
        changes = list(pool.map(feeds.sync, [feed] * 6))
    assert sum(one.get("added", 0) for one in changes) == feeds.pipeline.state().revisions == 20


@pytest.mark.parametrize("name", ["kev", "osv:PyPI", "osv:Go"])
def test_removals_can_be_allowed_although_nothing_has_changed_since(feeds_on_any_store, service, name):
    def publish(count):
        service.files[KEV_FILE] = as_json(kev(range(count)))
        publish_osv(service, RECORDS[:count])
        publish_osv(service, RECORDS[:count], "Go", listing=False)

    feeds, feed = feeds_on_any_store, f"{name}={service.url}"
    publish(12)
    feeds.sync(feed)
    publish(2)
    assert [feeds.sync(feed), feeds.sync(feed)] == [{}, {}]
    assert service.statuses[-1] == 304
    assert "10 of the feed's 12" in feeds.statuses()[name].held
    assert feeds.sync(feed, allow_removals=True) == {"removed": 10}
    status = feeds.statuses()[name]
    assert (status.held, list(status.allowed_removals.values())) == (None, [10])


def test_allowing_one_snapshots_removals_does_not_allow_a_waiting_feeds(feeds, service, feed, tmp_path):
    feeds.sync(feed)
    publish_osv(service, RECORDS[:2])
    feeds.fetch(feed)
    own = (write(tmp_path / "own", osv("GO-2099-1")),)
    assert feeds.ingest(paths=own, snapshot="own", allow_removals=True).removed == 0
    assert list(feeds.ingest().held) == ["osv:PyPI"]


def test_a_catalogue_short_of_its_count_removes_nothing(feeds, service):
    service.files[KEV_FILE] = as_json(kev(range(20)))
    feeds.sync(f"kev={service.url}{KEV_FILE}")
    service.files[KEV_FILE] = as_json(kev(range(19), day=2) | {"count": 20})
    assert feeds.sync(f"kev={service.url}{KEV_FILE}") == {}
    assert "incomplete" in feeds.statuses()["kev"].held


def test_a_folder_is_a_snapshot_each_time(feeds, tmp_path):
    folder = write(tmp_path / "check out #1", *RECORDS)
    assert feeds.sync(f"folder:own={folder}") == {"added": 20}
    (folder / "00000.json").unlink()
    assert feeds.sync(f"folder:own={folder}") == {"removed": 1}
    shutil.rmtree(folder)
    result = feeds.refresh(f"folder:own={folder}")
    assert (result.error, result.changes) == (f"no such file or folder: {folder}", {})


def test_a_snapshot_under_a_live_feeds_name_makes_it_start_again(feeds, service, feed, tmp_path):
    feeds.sync(f"osv={service.url}")
    assert feeds.ingest(paths=(write(tmp_path / "copy", *RECORDS[1:]),), snapshot="osv").removed == 1
    assert feeds.sync(f"osv={service.url}") == {"added": 1}


def test_which_feeds_are_stale_and_which_are_forgotten(feeds, service, feed, tmp_path):
    pipeline = feeds.pipeline
    pipeline.settings = replace(pipeline.settings, tenants={pipeline.tenant: TenantSettings((feed, "cve"))})
    service.files[KEV_FILE] = Reply(403)
    feeds.fetch(feed, f"kev={service.url}")
    feeds.ingest(paths=(write(tmp_path / "own", osv("GO-2099-1")),), snapshot="own")
    statuses = feeds.statuses()
    assert {name: one.stale for name, one in statuses.items()} == {
        "cve": True,
        "kev": True,
        "osv:PyPI": False,
        "own": False,
    }
    assert statuses["cve"].problems == ["stale: it has never succeeded"]
    assert statuses["own"].last_success
    pipeline.settings = replace(pipeline.settings, feed_max_age_hours=1e-9)
    assert {name: one.stale for name, one in feeds.statuses().items()} == {"cve": True, "osv:PyPI": True, "own": False}
