import gzip
from datetime import datetime, timedelta

import pytest
from msgspec.structs import replace

from concelier_pipeline.feeds.live import nvd_api
from concelier_pipeline_tests.formats.samples import nvd
from concelier_pipeline_tests.support.feed_servers import (
    NVD_API,
    NVD_FILES,
    NvdApi,
    Reply,
    nvd_page,
    nvd_time,
    publish_nvd_file,
)
from concelier_pipeline_tests.support.records import cve

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def records(numbers, modified):
    return [nvd(id=cve(number), lastModified=nvd_time(modified)) for number in numbers]


@pytest.fixture
def api(service, clock):
    service.files[NVD_API] = made = NvdApi(records(range(1, 13), clock.now - 9 * DAY), clock=lambda: clock.now)
    publish_years(service, made.records, clock.now - DAY)
    return made


def publish_years(service, all_records, made, folder=NVD_FILES):
    for year in range(2002, made.year + 1):
        publish_nvd_file(service, year, all_records if year == 2020 else [], made, folder)


def with_key(feeds, key):
    feeds.pipeline.settings = replace(feeds.pipeline.settings, nvd_api_key=key)


def test_year_files_then_windows(feeds, service, clock, api):
    api.records += records([13, 14, 15], clock.now - 5 * HOUR)
    assert feeds.sync(f"nvd={service.url}") == {"added": 15}
    assert service.asked[-1].query["lastModStartDate"] == "2025-03-09T10:17:00.000+00:00"
    service.paths()
    # It shows late, under a time that the last window covered.
    api.records += records([16], clock.now - HOUR)
    clock.now += 2 * HOUR
    assert feeds.sync(f"nvd={service.url}") == {"added": 1}
    assert service.paths() == [NVD_API]


def test_a_long_gap_is_cut_into_windows_that_the_api_takes(feeds, service, clock, api):
    publish_years(service, [], clock.now - 300 * DAY)
    api.records = [record for days in (290, 150, 1) for record in records([days], clock.now - days * DAY)]
    assert feeds.sync(f"nvd={service.url}") == {"added": 3}


def test_year_files_are_kept_while_the_api_is_down(feeds, service, clock, api):
    api.records += records([13], clock.now - 5 * HOUR)
    service.faults[NVD_API] += [api, *[Reply(503)] * 21]
    result = feeds.refresh(f"nvd={service.url}")
    assert ("HTTP 503" in result.error, result.changes) == (True, {"added": 12})
    service.paths()
    assert feeds.sync(f"nvd={service.url}") == {"added": 1}
    assert service.paths() == [NVD_API]


def spoil(service, *years):
    for year in years:
        service.files[f"{NVD_FILES}/nvdcve-2.0-{year}.json.gz"] = gzip.compress(b"{}")


@pytest.mark.parametrize("base", ["", NVD_FILES])
def test_a_year_file_with_a_wrong_hash_is_set_aside_until_it_is_right(feeds, service, clock, api, base):
    feed, name = f"nvd={service.url}{base}", "nvdcve-2.0-2021.json.gz"
    publish_nvd_file(service, "modified", [], clock.now)
    spoil(service, 2021)
    for changes in ({"added": 12}, {}):
        assert feeds.sync(feed) == changes
        assert feeds.bad_files("nvd") == {name: "its SHA-256 is not the one in its .meta file"}
    publish_nvd_file(service, 2021, records([13], clock.now - 9 * DAY), clock.now - DAY)
    assert (feeds.sync(feed), feeds.bad_files("nvd")) == ({"added": 1}, {})
    service.paths()
    assert (feeds.sync(feed), f"{NVD_FILES}/{name}" in service.paths()) == ({}, False)


@pytest.mark.parametrize(("year", "held"), [(2021, "CVE-2021-0001"), (2002, "CVE-1999-0001")])
def test_a_bad_year_file_stops_no_removal_and_loses_no_record(feeds, service, clock, api, year, held):
    api.records.append(nvd(id=held, lastModified=nvd_time(clock.now - HOUR * 3)))
    assert feeds.sync(f"nvd={service.url}") == {"added": 13}
    clock.now += 30 * DAY
    publish_years(service, api.records[1:12], clock.now)
    spoil(service, year)
    assert feeds.sync(f"nvd={service.url}") == {"removed": 1}


def test_a_year_file_that_is_replaced_after_its_meta_was_read_is_taken(feeds, service, api):
    meta = f"{NVD_FILES}/nvdcve-2.0-2020.meta"
    service.faults[meta].append(service.files[meta.replace("2020", "2019")])
    assert (feeds.sync(f"nvd={service.url}"), feeds.bad_files("nvd")) == ({"added": 12}, {})


def test_many_bad_year_files_are_made_up_for_by_the_api_alone(feeds, service, api):
    spoil(service, 2018, 2019, 2020)
    assert "SHA-256" in feeds.refresh(f"nvd={service.url}{NVD_FILES}").error
    assert (feeds.sync(f"nvd={service.url}"), feeds.bad_files("nvd")) == ({"added": 12}, {})


def shallow(api):
    """Deep pages time out."""
    return lambda asked: Reply(524) if int(asked.query["startIndex"]) >= 4 else api(asked)


def test_a_window_whose_deep_pages_fail_is_split(feeds, service, clock, api):
    api.records += [one for hours in range(1, 11) for one in records([12 + hours], clock.now - hours * HOUR)]
    service.files[NVD_API] = shallow(api)
    assert feeds.sync(f"nvd={service.url}") == {"added": 22}
    assert datetime.fromisoformat(feeds.cursor("nvd").through) == clock.now


def test_a_read_of_everything_whose_deep_pages_fail_goes_on_in_windows(feeds, service, clock, api):
    api.records = [one for days in range(1, 11) for one in records([days], clock.now - 100 * days * DAY)]
    service.files[NVD_API] = shallow(api)
    fetched = feeds.fetch(f"nvd={service.url}{NVD_API}")["nvd"]
    assert (fetched.error, fetched.snapshot, feeds.ingest().added) == (None, False, 10)


def test_the_pages_of_a_window_that_fails_for_good_are_kept(feeds, service, clock, api):
    feeds.sync(f"nvd={service.url}")
    before = feeds.cursor("nvd").through
    api.records += records(range(13, 19), clock.now - HOUR)
    service.files[NVD_API] = shallow(api)
    result = feeds.refresh(f"nvd={service.url}")
    assert ("HTTP 524" in result.error, result.changes) == (True, {"added": 4})
    assert feeds.cursor("nvd").through == before
    service.files[NVD_API] = api
    assert feeds.sync(f"nvd={service.url}") == {"added": 2}


def test_a_page_that_is_too_heavy_is_asked_for_smaller(feeds, service, clock, api):
    api.records += records([13], clock.now - HOUR)
    service.files[NVD_API] = lambda asked: Reply(524) if int(asked.query["resultsPerPage"]) > 500 else api(asked)
    assert feeds.sync(f"nvd={service.url}") == {"added": 13}


@pytest.mark.parametrize(("days", "added"), [(1, 1), (10, 2)])
def test_the_files_stand_in_for_an_api_that_is_down_while_they_are_fresh(feeds, service, clock, api, days, added):
    feeds.sync(f"nvd={service.url}")
    service.files[NVD_API] = Reply(503)
    clock.now += days * DAY
    publish_years(service, api.records + records([14], clock.now - 9 * DAY), clock.now)
    publish_nvd_file(service, "modified", records([13], clock.now), clock.now)
    result = feeds.refresh(f"nvd={service.url}")
    assert (result.error, result.changes, "HTTP 503" in result.warnings[0]) == (None, {"added": added}, True)
    clock.now += 2 * DAY
    assert "HTTP 503" in feeds.refresh(f"nvd={service.url}").error


def test_without_year_files_the_api_gives_everything(feeds, service, api):
    service.files = {NVD_API: api}
    assert feeds.sync(f"nvd={service.url}") == {"added": 12}


def test_a_mirror_of_the_files_alone(feeds, service, clock, api):
    feed = f"nvd={service.url}{NVD_FILES}"
    publish_nvd_file(service, "modified", [], clock.now)
    assert feeds.sync(feed) == {"added": 12}
    clock.now += DAY
    publish_nvd_file(service, "modified", records([13], clock.now), clock.now)
    service.paths()
    assert feeds.sync(feed) == {"added": 1}
    assert len(service.paths()) == 2
    clock.now += 10 * DAY
    publish_years(service, api.records + records([13, 14], clock.now - 10 * DAY), clock.now)
    publish_nvd_file(service, "modified", [], clock.now)
    assert feeds.sync(feed) == {"added": 1}


def test_the_monthly_baseline_is_a_snapshot(feeds, service, clock, api):
    feeds.sync(f"nvd={service.url}")
    clock.now += 30 * DAY
    publish_years(service, api.records[1:], clock.now)
    assert feeds.sync(f"nvd={service.url}") == {"removed": 1}


def test_pages_that_shift_skip_nothing(feeds, service, clock, api):
    def edited_meanwhile(asked):
        api.records[12]["lastModified"] = nvd_time(clock.now + HOUR)
        return api(asked)

    api.records += records(range(13, 19), clock.now - 5 * HOUR)
    service.faults[NVD_API] += [api, api, edited_meanwhile]
    assert feeds.sync(f"nvd={service.url}") == {"added": 18}


def test_paging_that_stops_early_is_no_end(feeds, service, api):
    feed = f"nvd={service.url}{NVD_API}"
    service.files[NVD_API] = lambda asked: api(asked) if asked.query["startIndex"] == "0" else nvd_page([], 2, 12)
    assert "incomplete: the API gave 2 of the 12" in feeds.refresh(feed).error
    service.files[NVD_API] = api
    assert feeds.sync(feed) == {"added": 10}


def test_a_page_that_announces_nothing_in_mid_scan_is_no_end(feeds, service, api):
    service.faults[NVD_API] += [api, Reply(200, nvd_page([], 2, 0))]
    assert feeds.sync(f"nvd={service.url}{NVD_API}") == {"added": 12}


def test_throttling_is_outlasted(feeds, service, api):
    service.faults[NVD_API] += [Reply(403), Reply(429), Reply(503)]
    assert feeds.sync(f"nvd={service.url}{NVD_API}") == {"added": 12}


def test_a_mirror_whose_api_has_answered_is_throttling_when_it_refuses(feeds, service, clock, api):
    feeds.sync(f"nvd={service.url}")
    api.records += records([13], clock.now)
    service.faults[NVD_API] += [Reply(403)] * 2
    assert feeds.sync(f"nvd={service.url}") == {"added": 1}


def test_requests_without_a_key_keep_to_the_limit(feeds, service, api, monkeypatch):
    monkeypatch.setattr(nvd_api, "RATE_SECONDS", 0.5)
    service.faults[NVD_API].append(Reply(429))
    feeds.sync(f"nvd={service.url}{NVD_API}")
    assert service.asked[5].at - service.asked[0].at > 0.3


def test_the_key_goes_to_the_api_alone_and_not_past_a_redirect(feeds, service, elsewhere, api):
    with_key(feeds, " hush-key\n")
    elsewhere.files[NVD_API] = api
    service.files[NVD_API] = Reply(302, headers={"Location": "/next"})
    service.files["/next"] = Reply(302, headers={"Location": f"{elsewhere.url}{NVD_API}?startIndex=12"})
    feeds.refresh(f"nvd={service.url}")
    asked = service.asked + elsewhere.asked
    assert elsewhere.asked
    assert {(one.path, one.headers["apikey"]) for one in asked if "apikey" in one.headers} == {(NVD_API, "hush-key")}
    assert "hush" not in str(elsewhere.asked)


@pytest.mark.parametrize(("key", "cause"), [("hush-key", "(Invalid apiKey ***)"), ("hush\nkey", "no key has")])
def test_a_bad_key_is_told_but_not_shown(feeds, service, key, cause):
    with_key(feeds, key)
    service.files[NVD_API] = Reply(404, headers={"message": "Invalid apiKey hush-key"})
    error = feeds.refresh(f"nvd={service.url}{NVD_API}").error
    assert error.endswith(cause)
    assert "hush" not in error


def test_a_bad_record_costs_only_itself(feeds, service, api):
    del api.records[3]["id"]
    result = feeds.refresh(f"nvd={service.url}{NVD_API}")
    assert (result.error, result.changes, result.observed.rejected) == (None, {"added": 11}, 1)


@pytest.mark.parametrize("folder", [NVD_FILES, ""])
def test_a_mirror_without_an_api_is_kept_current_by_its_modified_file(feeds, mirror, clock, folder):
    publish_years(mirror, records(range(1, 13), clock.now - DAY), clock.now, folder)
    publish_nvd_file(mirror, "modified", [], clock.now, folder)
    assert feeds.sync(f"nvd={mirror.url}") == {"added": 12}
    assert mirror.paths().count(NVD_API) == 1
    clock.now += DAY
    publish_nvd_file(mirror, "modified", records([13], clock.now), clock.now, folder)
    assert feeds.sync(f"nvd={mirror.url}") == {"added": 1}
    assert [path for path in mirror.paths() if path.endswith(".gz")] == [f"{folder}/nvdcve-2.0-modified.json.gz"]


def test_a_flat_folder_of_year_files_gives_those_that_changed(feeds, service, clock, tmp_path):
    publish_years(service, records(range(1, 13), clock.now - DAY), clock.now, "")
    feed = f"nvd={service.copy_to(tmp_path / 'gap')}"
    assert feeds.sync(feed) == {"added": 12}
    service.files.clear()
    publish_nvd_file(service, 2021, records([13], clock.now), clock.now, "")
    service.copy_to(tmp_path / "gap")
    fetched = feeds.fetch(feed)["nvd"]
    assert (fetched.files, fetched.snapshot, feeds.ingest().added) == (1, False, 1)


def test_a_mirror_with_nothing_fails_at_once_with_its_answer(feeds, mirror):
    assert f"HTTP {mirror.absent}" in feeds.refresh(f"nvd={mirror.url}").error
    assert len(mirror.asked) == 3
