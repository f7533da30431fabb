"""Consumers hear of each change to a live feed once, whatever it took to fetch it."""

from datetime import timedelta

import pytest

from concelier_pipeline_tests.formats.samples import nvd
from concelier_pipeline_tests.support.feed_servers import (
    KEV_FILE,
    NVD_API,
    NvdApi,
    Reply,
    as_json,
    nvd_time,
    publish_osv,
)
from concelier_pipeline_tests.support.records import cve, kev, osv


def events(feeds):
    feeds.pipeline.run()
    return feeds.pipeline.export("events")


def changes(log):
    return [(event["advisory_ids"][0], event["trace"]["change"]) for event in log]


def test_older_records_on_the_pages_that_a_fetch_missed_come_with_the_next(feeds, service, clock):
    records = [nvd(id=cve(n), lastModified=nvd_time(clock.now - timedelta(days=n))) for n in (1, 2, 3)]
    service.files[NVD_API] = api = NvdApi(records, clock=lambda: clock.now)
    service.faults[NVD_API] += [api, *[Reply(503)] * 28]
    feed = f"nvd={service.url}{NVD_API}"
    assert "HTTP 503" in feeds.refresh(feed).error
    feeds.sync(feed)
    assert sorted(changes(events(feeds))) == [(cve(n), "created") for n in (1, 2, 3)]


@pytest.mark.parametrize("listing", [True, False], ids=["with a listing", "the archive alone"])
def test_a_record_that_returns_is_announced_under_a_new_event_id(feeds, service, listing):
    ten = [osv(f"PYSEC-{number}") for number in range(10)]
    for records in (ten, ten[1:], ten):
        publish_osv(service, records, listing=listing)
        feeds.sync(f"osv:PyPI={service.url}")
    log = events(feeds)
    assert changes(log[10:]) == [("PYSEC-0", "removed"), ("PYSEC-0", "restored")]
    assert len({event["event_id"] for event in log}) == 12


def test_a_kev_catalogue_of_the_same_size_announces_only_the_entries_that_were_swapped(feeds, service):
    for catalogue in (kev(range(10)), kev(range(1, 11), day=2)):
        service.files[KEV_FILE] = as_json(catalogue)
        feeds.sync(f"kev={service.url}")
    assert sorted(changes(events(feeds)[10:])) == [(cve(0), "removed"), (cve(10), "created")]
