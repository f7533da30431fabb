import json
from datetime import timedelta

import pytest

from concelier_pipeline.feeds.live import osv as osv_feed
from concelier_pipeline.feeds.live import osv_listing
from concelier_pipeline.model.times import parse_time
from concelier_pipeline_tests.support.feed_servers import Reply, as_json, publish_osv
from concelier_pipeline_tests.support.records import osv

RECORDS = [osv(f"PYSEC-2099-{number}", day=number) for number in range(1, 21)]
NEW = osv("PYSEC-2099-21", day=21)
LISTING, ARCHIVE = "/PyPI/modified_id.csv", "/PyPI/all.zip"


@pytest.fixture
def feed(feeds, service):
    publish_osv(service, RECORDS)
    text = f"osv:PyPI={service.url}"
    assert feeds.sync(text) == {"added": 20}
    assert service.paths() == [LISTING, ARCHIVE]
    return text


def test_only_what_changed_is_fetched_whatever_its_date(feeds, service, feed):
    assert feeds.sync(feed) == {}
    assert service.statuses == [404, 304]
    service.paths()
    publish_osv(service, [*RECORDS[1:], osv("PYSEC-2099-1", day=25), osv("ALSA-2099:7", day=1)])
    assert feeds.sync(feed) == {"added": 1, "revised": 1}
    assert sorted(service.paths()) == ["/PyPI/ALSA-2099:7.json", "/PyPI/PYSEC-2099-1.json", LISTING]


def test_the_whole_export_fetches_a_record_once_for_all_its_ecosystems(feeds, service):
    publish_osv(service, RECORDS, "Red Hat")
    assert feeds.sync(f"osv={service.url}/") == {"added": 20}
    publish_osv(service, [*RECORDS, NEW], "Red Hat")
    service.files["/modified_id.csv"] += f"{NEW['modified']},Go/{NEW['id']}\n".encode()
    service.paths()
    assert feeds.sync(f"osv={service.url}") == {"added": 1}
    assert service.paths() == ["/modified_id.csv", "/Red Hat/PYSEC-2099-21.json"]


@pytest.mark.parametrize("gone", [0, -1])
def test_a_record_that_leaves_the_listing_is_removed_and_can_return(feeds, service, feed, gone):
    publish_osv(service, [record for record in RECORDS if record is not RECORDS[gone]])
    assert feeds.sync(feed) == {"removed": 1}
    publish_osv(service, RECORDS)
    assert feeds.sync(feed) == {"added": 1}


def test_an_archive_older_than_the_increments_removes_no_newer_record(feeds, service, feed):
    publish_osv(service, [*RECORDS, NEW], archive=False)
    assert feeds.sync(feed) == {"added": 1}
    publish_osv(service, [*RECORDS[1:], NEW], archive=False)
    assert feeds.sync(feed) == {}
    assert ARCHIVE in service.paths()


def test_a_deleted_record_that_the_archive_still_held_is_removed_later(feeds, service, feed):
    publish_osv(service, RECORDS[1:], archive=False)
    assert feeds.sync(feed) == {}
    publish_osv(service, [*RECORDS[1:], NEW])
    assert feeds.sync(feed) == {"added": 1, "removed": 1}
    publish_osv(service, [*RECORDS[1:], NEW, osv("PYSEC-2099-22", day=22)])
    service.paths()
    assert feeds.sync(feed) == {"added": 1}
    assert ARCHIVE not in service.paths()


def test_a_fetch_that_gets_none_of_many_changes_fails(feeds, service):
    many, feed = [osv(f"PYSEC-2098-{number}") for number in range(106)], f"osv:PyPI={service.url}"
    publish_osv(service, many[:100])
    feeds.sync(feed)
    publish_osv(service, many)
    for record in many[100:]:
        del service.files[f"/PyPI/{record['id']}.json"]
    assert "6 of 106 listed files could not be had" in feeds.refresh(feed).error


def test_a_lagging_mirror_removes_nothing_until_it_has_caught_up(feeds, elsewhere, feed):
    mirror = f"osv:PyPI={elsewhere.url}"
    publish_osv(elsewhere, RECORDS[:-1])
    result = feeds.refresh(mirror)
    assert (result.changes, result.error) == ({}, None)
    assert "older than what has been read" in result.warnings[0]
    assert elsewhere.paths() == [LISTING, ARCHIVE]
    publish_osv(elsewhere, RECORDS[1:-1])
    assert feeds.sync(mirror) == {}
    publish_osv(elsewhere, [*RECORDS[1:], NEW])
    assert feeds.sync(mirror) == {"added": 1, "removed": 1}


def test_a_service_that_goes_back_in_time_removes_nothing(feeds, service, feed):
    publish_osv(service, RECORDS[:-1])
    service.modified = 1737300000  # 2025-01-19
    assert feeds.sync(feed) == {}


def test_a_listing_cut_short_removes_nothing(feeds, service, feed):
    service.files[LISTING] = b"".join(service.files[LISTING].splitlines(keepends=True)[:-1])
    assert feeds.sync(feed) == {}


def test_a_truncated_archive_moves_no_cursor(feeds, service, feed):
    before = feeds.cursor("osv:PyPI")
    publish_osv(service, RECORDS[1:])
    service.faults[ARCHIVE] += [Reply(200, service.files[ARCHIVE][:-40])] * 4
    assert "not a whole zip archive" in feeds.refresh(feed).error
    assert feeds.cursor("osv:PyPI") == before
    assert feeds.sync(feed) == {"removed": 1}


@pytest.mark.parametrize("fault", [[Reply(404)], [Reply(200, b'{"id": "PYS')], [Reply(503)] * 4])
def test_a_record_that_could_not_be_had_is_asked_for_again(feeds, service, feed, fault):
    publish_osv(service, [*RECORDS, NEW, osv("PYSEC-2099-22", day=22)])
    service.faults["/PyPI/PYSEC-2099-22.json"] += fault
    result = feeds.refresh(feed)
    assert (result.error, result.changes, list(feeds.bad_files("osv:PyPI"))) == (
        None,
        {"added": 1},
        ["PYSEC-2099-22.json"],
    )
    assert (feeds.sync(feed), feeds.bad_files("osv:PyPI")) == ({"added": 1}, {})


def test_a_record_that_a_whole_read_could_not_have_is_not_removed(feeds, service, feed):
    publish_osv(service, [*RECORDS, NEW], archive=False)
    feeds.sync(feed)
    publish_osv(service, RECORDS[1:])
    publish_osv(service, [*RECORDS[1:], NEW], archive=False)
    del service.files["/PyPI/PYSEC-2099-21.json"]
    assert (feeds.sync(feed), list(feeds.bad_files("osv:PyPI"))) == ({"removed": 1}, ["PYSEC-2099-21.json"])


def test_listings_are_compared_across_chunks_and_in_any_order(feeds, service, feed, monkeypatch):
    monkeypatch.setattr(osv_listing, "_CHUNK", 100)
    publish_osv(service, [*RECORDS[1:], osv("PYSEC-2099-1", day=25), NEW])
    lines = service.files[LISTING].splitlines()
    service.files[LISTING] = b"\r\n".join([*lines[::2], b"", *lines[1::2], lines[5]])
    assert feeds.sync(feed) == {"added": 1, "revised": 1}
    assert sorted(service.paths()) == ["/PyPI/PYSEC-2099-1.json", "/PyPI/PYSEC-2099-21.json", LISTING]


def test_a_record_that_leaves_one_of_its_ecosystems_takes_no_whole_read(feeds, service):
    publish_osv(service, RECORDS)
    alone = service.files["/modified_id.csv"]
    service.files["/modified_id.csv"] += f"{RECORDS[0]['modified']},npm/PYSEC-2099-1\n".encode()
    feeds.sync(f"osv={service.url}")
    service.files["/modified_id.csv"] = alone
    service.paths()
    assert (feeds.sync(f"osv={service.url}"), "/all.zip" in service.paths()) == ({}, False)


def test_an_error_page_is_no_listing(feeds, service, feed):
    service.files[LISTING] = b"<html>Maintenance</html>"
    assert "not a list of dates and ids" in feeds.refresh(feed).error


def test_the_state_of_the_first_release_is_carried_on(feeds, service, feed, home):
    """It noted each record that it had read, and the last one here is still unread."""
    read = {f"{record['id']}.json": parse_time(record["modified"]) for record in RECORDS[:-1]}
    (memory,) = home.glob("feeds/*/*/memory-*/read.json")
    memory.write_text(json.dumps({"read": read, "failures": {}, "listing_digest": "0" * 64, "owes_snapshot": False}))
    publish_osv(service, [*RECORDS, NEW])
    assert feeds.sync(feed) == {"added": 1}
    assert sorted(service.paths()) == ["/PyPI/PYSEC-2099-20.json", "/PyPI/PYSEC-2099-21.json", LISTING]
    assert (feeds.sync(feed), service.paths()) == ({}, [LISTING])


def test_many_changes_are_read_from_the_archive(feeds, service, feed, monkeypatch):
    monkeypatch.setattr(osv_feed, "MOST_SINGLE_RECORDS", 5)
    publish_osv(service, [record | {"modified": "2025-02-01T00:00:00Z"} for record in RECORDS])
    assert feeds.sync(feed) == {"revised": 20}
    assert service.paths() == [LISTING, ARCHIVE]


@pytest.mark.parametrize(("huge", "days"), [(100, 1), (10, 7)])
def test_a_large_feed_removes_daily_and_a_huge_one_weekly(clock, feeds, service, feed, monkeypatch, huge, days):
    monkeypatch.setattr(osv_feed, "SMALL_FEED", 5)
    monkeypatch.setattr(osv_feed, "HUGE_FEED", huge)
    publish_osv(service, RECORDS[1:])
    clock.now += timedelta(days=days, hours=-1)
    assert feeds.sync(feed) == {}
    clock.now += timedelta(hours=1)
    assert feeds.sync(feed) == {"removed": 1}


def test_a_held_snapshot_is_released_when_the_service_recovers(feeds, service, feed):
    publish_osv(service, RECORDS[10:])
    assert feeds.sync(feed) == {}
    assert "10 of the feed's 20" in feeds.statuses()["osv:PyPI"].held
    publish_osv(service, RECORDS)
    assert feeds.sync(feed) == {}
    assert feeds.statuses()["osv:PyPI"].held is None


def test_a_listing_cannot_lead_out_of_its_folder(feeds, service, feed):
    service.files[LISTING] += b"2025-01-01T00:00:00Z,../private/PYSEC-2099-99\n"
    assert "outside the feed's own host and path" in feeds.refresh(feed).warnings[0]
    assert service.paths() == [LISTING]


def test_a_misspelled_ecosystem_gets_a_hint(feeds, service):
    service.files["/ecosystems.txt"] = b"Go\nPyPI\n"
    assert feeds.refresh(f"osv:pypi={service.url}").error.endswith("Did you mean osv:PyPI?")


def test_a_copy_in_a_folder_needs_no_server(feeds, service, tmp_path):
    def copy(records):
        publish_osv(service, records, "Red Hat", root="/air gap")
        service.copy_to(tmp_path)
        return feeds.sync(f"osv:Red Hat={tmp_path / 'air gap'}")

    assert copy(RECORDS) == {"added": 20}
    assert copy([*RECORDS, NEW]) == {"added": 1}


def test_two_feeds_with_one_record_do_not_flip_it(feeds, service, elsewhere, feed):
    both = (feed, f"osv:Go={elsewhere.url}")
    publish_osv(elsewhere, [record | {"summary": "another text"} for record in RECORDS], "Go")
    feeds.sync(both[1])
    publish_osv(service, RECORDS[1:])
    assert [feeds.sync(text) for text in both * 2] == [{}] * 4


def test_a_file_behind_its_listing_is_asked_for_until_it_catches_up(feeds, service, feed):
    publish_osv(service, [*RECORDS[1:], osv("PYSEC-2099-1", day=25)])
    service.faults["/PyPI/PYSEC-2099-1.json"] += [as_json(RECORDS[0])] * 6
    for _ in range(6):
        result = feeds.refresh(feed)
        assert (result.error, result.changes) == (None, {})
        assert "older than the listing says" in result.warnings[0]
    assert feeds.sync(feed) == {"revised": 1}
    service.paths()
    assert (feeds.refresh(feed).warnings, service.paths()) == ([], [LISTING])


@pytest.mark.parametrize("answer", [as_json(RECORDS[0]), Reply(404)])
def test_a_record_that_leaves_the_listing_while_unread_is_removed(feeds, service, feed, answer):
    publish_osv(service, [*RECORDS[1:], osv("PYSEC-2099-1", day=19)])
    service.faults["/PyPI/PYSEC-2099-1.json"].append(answer)
    feeds.refresh(feed)
    publish_osv(service, RECORDS[1:])
    assert feeds.sync(feed) == {"removed": 1}


@pytest.mark.parametrize("status", [500, 400])
def test_a_broken_file_costs_only_itself(feeds, service, feed, status):
    publish_osv(service, [*RECORDS, NEW, osv("PYSEC-2099-22", day=22)])
    service.files["/PyPI/PYSEC-2099-21.json"] = Reply(status)
    result = feeds.refresh(feed)
    assert (f"PYSEC-2099-21.json: HTTP {status}" in result.warnings[0], result.changes) == (True, {"added": 1})


def test_a_row_of_broken_files_ends_one_fetch_and_goes_last_in_the_next(feeds, service, feed):
    added = [osv(f"PYSEC-2099-{number}", day=21) for number in range(30, 40)]
    publish_osv(service, RECORDS + added)
    service.files |= {f"/PyPI/{record['id']}.json": Reply(500) for record in added[:5]}
    result = feeds.refresh(feed)
    assert ("Gave up at PYSEC-2099-34.json: HTTP 500" in result.error, result.changes) == (True, {})
    assert feeds.refresh(feed).changes == {"added": 5}


def test_a_long_retry_after_ends_the_fetch(feeds, service, feed):
    publish_osv(service, [*RECORDS, NEW, osv("PYSEC-2099-22", day=22)])
    service.files["/PyPI/PYSEC-2099-21.json"] = Reply(429, headers={"Retry-After": "3600"})
    result = feeds.refresh(feed)
    assert ("come back in 3,600 s" in result.error, result.changes) == (True, {})


def test_a_mirror_of_the_archive_alone(feeds, mirror):
    assert f"HTTP {mirror.absent}" in feeds.refresh(f"osv:PyPI={mirror.url}").error
    publish_osv(mirror, RECORDS, listing=False)
    assert feeds.sync(f"osv:PyPI={mirror.url}") == {"added": 20}


def test_without_the_listing_of_last_time_the_archive_removes_nothing(feeds, mirror, feed):
    publish_osv(mirror, [*RECORDS[1:], NEW])
    del mirror.files[LISTING]
    result = feeds.refresh(feed)
    assert ("nothing is removed" in result.error, result.changes) == (True, {"added": 1})


@pytest.mark.parametrize("listing", [True, False])
def test_the_whole_export_is_made_up_from_its_ecosystems(feeds, mirror, listing):
    def publish(go, pypi):
        publish_osv(mirror, go, "Go", listing=listing)
        rows = mirror.files.get("/modified_id.csv")
        publish_osv(mirror, pypi, listing=listing)
        if listing:
            mirror.files["/modified_id.csv"] += rows
        del mirror.files["/all.zip"]

    feed, mirror.files["/ecosystems.txt"] = f"osv={mirror.url}", b"Go\r\nPyPI\r\n"
    publish(RECORDS[:2], RECORDS[1:])
    assert feeds.sync(feed) == {"added": 20}
    assert feeds.fetch(feed)["osv"].outcome == "unchanged"
    publish(RECORDS[1:2], RECORDS[1:])
    archive = mirror.files.pop(ARCHIVE)
    result = feeds.refresh(feed)
    assert ("PyPI/all.zip" in result.error, result.changes) == (True, {})
    mirror.files[ARCHIVE] = archive
    assert feeds.sync(feed) == {"removed": 1}
