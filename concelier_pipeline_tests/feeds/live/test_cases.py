"""The paging, deletion and KEV cases, served over HTTP."""

import json

import pytest

from concelier_pipeline_tests.support.feed_servers import KEV_FILE, NVD_API, nvd_page, publish_osv
from concelier_pipeline_tests.support.paths import shared


def osv_step(case, step):
    return [json.loads(path.read_bytes()) for path in shared(f"cases/{case}/step{step}/osv").iterdir()]


def events(feeds):
    feeds.pipeline.run()
    return [event for event in feeds.pipeline.export("events") if "change" in event.get("trace", {})]


def changes(some_events):
    return sorted((event["advisory_ids"][0], event["trace"]["change"]) for event in some_events)


def test_nvd_paging_stops_early(feeds, service):
    def serve(step):
        def answer(asked):
            start = int(asked.query["startIndex"])
            page = shared(f"cases/nvd-paging-stops-early/step{step}/nvd") / f"page-{start:04}.json"
            if "lastModStartDate" in asked.query:
                return nvd_page([])
            return page.read_bytes() if page.exists() else nvd_page([], start, 4)

        shared("cases/nvd-paging-stops-early")
        service.files[NVD_API] = answer
        return feeds.refresh(f"nvd={service.url}{NVD_API}")

    assert "incomplete: the API gave 2 of the 4" in serve(1).error
    assert feeds.cursor("nvd").through == ""
    assert serve(2).error is None
    assert changes(events(feeds)) == [(f"CVE-2099-3000{number}", "created") for number in (1, 2, 3, 4)]


@pytest.mark.parametrize("listing", [True, False])
def test_record_deleted_upstream(feeds, service, listing):
    for step in (1, 2, 1):
        publish_osv(service, osv_step("record-deleted-upstream", step), listing=listing)
        feeds.sync(f"osv:PyPI={service.url}")
        feeds.pipeline.run()
        assert any("PYSEC-2099-2112" in members for members in feeds.pipeline.members().values()) == (step == 1)
    log = events(feeds)
    assert changes(log[12:]) == [("PYSEC-2099-2112", "removed"), ("PYSEC-2099-2112", "restored")]
    assert len({event["event_id"] for event in log}) == 14


@pytest.mark.parametrize("listing", [True, False])
def test_partial_download_mass_delete(feeds, service, listing):
    for step in (1, 2):
        publish_osv(service, osv_step("partial-download-mass-delete", step), listing=listing)
        feeds.sync(f"osv:PyPI={service.url}")
    assert "10 of the feed's 12" in feeds.statuses()["osv:PyPI"].held
    assert (len(events(feeds)), len(feeds.pipeline.members())) == (12, 12)
    assert feeds.sync(f"osv:PyPI={service.url}", allow_removals=True) == {"removed": 10}
    assert list(feeds.statuses()["osv:PyPI"].allowed_removals.values()) == [10]


def test_kev_entry_removed(feeds, service):
    feeds.pipeline.run(shared("cases/kev-entry-removed/step1/ghsa"))
    for step in (1, 2):
        service.files[KEV_FILE] = shared(f"cases/kev-entry-removed/step{step}/kev{KEV_FILE}").read_bytes()
        feeds.sync(f"kev={service.url}")
        log = events(feeds)
        linkset = feeds.pipeline.show("GHSA-xxxx-xx35-xx23")
        assert (linkset["knownExploited"], linkset["conflicts"]) == (step == 1, [])
    assert changes(log[13:]) == [("CVE-2099-33012", "removed"), ("CVE-2099-33013", "created")]
