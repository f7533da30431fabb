"""A bad record inside a live feed's archive or year file."""

from datetime import timedelta

import pytest

from concelier_pipeline.model.origins import base_name
from concelier_pipeline.queries.problems import open_problems
from concelier_pipeline_tests.formats.samples import cve5, nvd
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.feed_servers import (
    NVD_FILES,
    as_json,
    publish_cve,
    publish_nvd_file,
    publish_osv,
    zipped,
)
from concelier_pipeline_tests.support.records import cve, osv

DAY = timedelta(days=1)
NO_CONTAINERS = as_json({"dataType": "CVE_RECORD", "cveMetadata": {"cveId": cve(1), "state": "PUBLISHED"}})


def publish_baseline(service, moment, numbers, spoiled=None):
    """`spoiled` has, by number, what stands in a record's file."""
    files = {n: as_json(cve5() | {"cveMetadata": {"cveId": cve(n), "state": "PUBLISHED"}}) for n in numbers}
    members = {f"cves/{cve(number)}.json": data for number, data in (files | (spoiled or {})).items()}
    _, path = publish_cve(service, moment, delta=[], baseline=[])
    service.files[path] = zipped({"cves.zip": zipped(members)})
    return path


def unread(feeds):
    with feeds.pipeline.store() as store:
        return [base_name(one.name) for one in open_problems(store, "rejected")]


def current(feeds):
    return {one["advisoryId"] for one in feeds.pipeline.export("observations")}


@pytest.fixture
def next_day(feeds_on_any_store, service, clock):
    def refresh(numbers, spoiled=None):
        clock.now += DAY
        publish_baseline(service, clock.now, numbers, spoiled)
        return feeds_on_any_store.refresh(f"cve={service.url}")

    assert refresh(range(1, 41)).changes == {"added": 40}
    return refresh


@pytest.mark.parametrize("data", [NO_CONTAINERS, b'{"cveMetadata": {', b"", b"{}", b"[]"], ids=str)
def test_it_keeps_its_stored_copy_and_stops_no_removal(feeds_on_any_store, next_day, data):
    result = next_day(range(1, 40), {1: data})
    assert (result.changes, result.observed.held, result.observed.rejections) == ({"removed": 1}, {}, [])
    assert current(feeds_on_any_store) == {cve(number) for number in range(1, 40)}
    assert (result.observed.bad_records, unread(feeds_on_any_store)) == (1, [f"{cve(1)}.json"])


def test_it_is_one_open_rejection_until_the_feed_mends_it(feeds_on_any_store, next_day):
    for _ in range(2):
        [warning] = next_day(range(1, 41), {1: NO_CONTAINERS}).observed.warnings
        assert warning.startswith("cve: records set aside: 1, such as cve/")
        assert unread(feeds_on_any_store) == [f"{cve(1)}.json"]
    next_day(range(1, 41))
    assert unread(feeds_on_any_store) == []


def test_it_stays_dismissed_although_each_days_archive_has_another_name(feeds_on_any_store, next_day):
    next_day(range(1, 41), {1: NO_CONTAINERS})
    assert feeds_on_any_store.ingest(dismiss=("*",)).dismissed == 1
    next_day(range(1, 41), {1: NO_CONTAINERS})
    assert unread(feeds_on_any_store) == []


@pytest.mark.parametrize("data", [b"{", b"{}"])
def test_many_are_a_fault_of_the_feed(next_day, data):
    result = next_day(range(1, 40), dict.fromkeys(range(1, 7), data))
    assert (result.changes, list(result.observed.held)) == ({}, ["cve"])
    assert len(result.observed.rejections) == 6


def test_a_broken_archive_inside_the_baseline_may_stand_for_any_record(feeds_on_any_store, service, clock, next_day):
    clock.now += DAY
    path = publish_baseline(service, clock.now, range(1, 40))
    service.files[path] = zipped({"all.zip": service.files[path], "more.zip": b"PK\x03\x04 cut short"})
    result = feeds_on_any_store.refresh(f"cve={service.url}")
    assert (result.changes, list(result.observed.held), len(result.observed.rejections)) == ({}, ["cve"], 1)


@pytest.mark.parametrize(("fault", "changes"), [({"lastModified": None}, {"removed": 1}), ({"id": None}, {})])
def test_an_entry_of_a_year_file_is_set_aside_if_its_id_can_be_told(feeds, service, clock, fault, changes):
    def refresh(records):
        for year in range(2002, clock.now.year + 1):
            publish_nvd_file(service, year, records if year == 2020 else [], clock.now)
        return feeds.refresh(f"nvd={service.url}{NVD_FILES}")

    records = [nvd(id=f"CVE-2020-{number}") for number in range(1000, 1030)]
    assert refresh(records).changes == {"added": 30}
    clock.now += 30 * DAY
    result = refresh([records[0] | fault, *records[1:-1]])
    assert (result.changes, result.observed.rejected) == (changes, 1)
    assert "CVE-2020-1000" in current(feeds)
    assert unread(feeds) == ["nvdcve-2.0-2020.json.gz#" + ("CVE-2020-1000" if changes else "1")]


@pytest.mark.parametrize("name", ["batch-2.json", "GHSA-batch.json"])
def test_a_file_of_several_records_holds_the_snapshot(feeds, service, name):
    records = [osv(f"GHSA-{number}") for number in range(40)]
    files = {f"{record['id']}.json": as_json(record) for record in records[2:]}
    service.files["/npm/all.zip"] = zipped(files | {"batch-1.json": as_json(records[:2])})
    assert feeds.sync(f"osv:npm={service.url}") == {"added": 40}
    service.files["/npm/all.zip"] = zipped(files | {name: as_json(records[:2])[:-9]})
    service.modified += 30
    result = feeds.refresh(f"osv:npm={service.url}")
    assert (result.changes, list(result.observed.held)) == ({}, ["osv:npm"])


def test_a_good_copy_settles_it_without_a_whole_read(feeds, service):
    records = [osv(f"GHSA-{number}") for number in range(20)]
    publish_osv(service, [*records, osv("GHSA-bad", schema_version="2.0.0"), osv("GHSA-cut")], "npm")
    members = {name[5:]: data for name, data in service.files.items() if name.endswith(".json")}
    service.files["/npm/all.zip"] = zipped(members | {"GHSA-cut.json": b'{"id": '})
    assert (feeds.sync(f"osv:npm={service.url}"), unread(feeds)) == ({"added": 21}, ["GHSA-bad.json"])
    publish_osv(service, [*records, osv("GHSA-bad", day=2), osv("GHSA-cut")], "npm", archive=False)
    assert (feeds.sync(f"osv:npm={service.url}"), unread(feeds)) == ({"added": 1}, [])


def test_an_older_good_copy_in_the_baseline_does_not_settle_a_bad_edit(feeds, service, clock):
    publish_baseline(service, clock.now, range(1, 21))
    [delta] = publish_cve(service, clock.now, delta=[])
    service.files[delta] = zipped({f"deltaCves/{cve(1)}.json": NO_CONTAINERS})
    assert (feeds.sync(f"cve={service.url}"), unread(feeds)) == ({"added": 20}, [f"{cve(1)}.json"])


def test_the_run_exits_0_and_status_and_match_name_what_is_missing(service):
    records = [osv(f"GHSA-{number}", package="widget") for number in range(20)]
    publish_osv(service, [*records, osv("GHSA-20", package="widget", schema_version="2.0.0")], "npm")
    ran = concelier_json("run", "--feed", f"osv:npm={service.url}")
    assert (ran["observations"]["added"], ran["observations"]["rejected"], ran["problems"]) == (20, 1, [])
    assert "GHSA-20.json: OSV record: `schema_version`" in ran["warnings"][0]
    assert "GHSA-20.json" in concelier("status").stdout
    [gap] = concelier_json("match", "pkg:npm/other@1.0.0", "pkg:npm/widget@3.0.0")["unchecked"]
    assert (gap["component"], "GHSA-20.json" in gap["reason"]) == ("pkg:npm/widget@3.0.0", True)
