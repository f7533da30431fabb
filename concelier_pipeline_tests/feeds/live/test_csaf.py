import re
from datetime import timedelta

import pytest

from concelier_pipeline.feeds.live import csaf as csaf_feed
from concelier_pipeline_tests.formats.samples import csaf
from concelier_pipeline_tests.support.feed_servers import Reply, as_json, publish_csaf, publish_csaf_archive

WELL_KNOWN = "/.well-known/csaf/provider-metadata.json"


def documents(numbers, day=1):
    date = f"2025-01-{day:02}T00:00:00Z"
    return {
        f"2025/exsa-{number}.json": csaf(tracking={"id": f"EXSA-{number}", "current_release_date": date})
        for number in numbers
    }


TWELVE = documents(range(12))


def rolie(*urls, label="WHITE"):
    return {"rolie": {"feeds": [{"tlp_label": label, "url": url} for url in urls]}}


@pytest.mark.parametrize("base", ["/csaf", "/csaf/feed.json"])
def test_documents_are_added_revised_and_removed(feeds, service, base):
    feed = f"csaf:example={service.url}{base}"
    publish_csaf(service, TWELVE)
    assert feeds.sync(feed) == {"added": 12}
    publish_csaf(service, TWELVE | documents([3], day=2))
    service.paths()
    assert feeds.sync(feed) == {"revised": 1}
    assert [path for path in service.paths() if "exsa" in path] == [
        "/csaf/2025/exsa-3.json",
        "/csaf/2025/exsa-3.json.sha256",
    ]
    publish_csaf(service, documents(range(1, 12)) | documents([3], day=2))
    assert feeds.sync(feed) == {"removed": 1}


def test_metadata_leads_to_public_rolie_feeds_before_directories(feeds, service):
    publish_csaf(service, TWELVE, algorithm="sha512")
    listed = [{"directory_url": f"{service.url}/none"}, rolie(f"{service.url}/csaf/feed.json")]
    service.files[WELL_KNOWN] = as_json({"distributions": [*listed, rolie(f"{service.url}/red.json", label="RED")]})
    assert feeds.sync(f"csaf:example={service.url}") == {"added": 12}


@pytest.mark.parametrize("base", ["/copy", "/copy/white/feed.json"])
def test_a_mirror_is_read_although_its_listings_name_the_original(feeds, service, elsewhere, base):
    publish_csaf(service, TWELVE, "/copy/white", links=f"{elsewhere.url}/csaf/white")
    metadata = {"canonical_url": f"{elsewhere.url}/csaf/provider-metadata.json"}
    metadata["distributions"] = [rolie(f"{elsewhere.url}/csaf/white/feed.json")]
    service.files["/copy/provider-metadata.json"] = as_json(metadata)
    assert feeds.sync(f"csaf:example={service.url}{base}") == {"added": 12}
    assert elsewhere.paths() == []


@pytest.mark.parametrize("base", ["/csaf", "/csaf/feed.json"])
@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
def test_a_document_that_fails_its_hash_is_left_out_until_it_is_right(feeds, service, base, algorithm):
    feed = f"csaf:example={service.url}{base}"
    publish_csaf(service, TWELVE, algorithm=algorithm)
    service.faults["/csaf/2025/exsa-3.json"].append(as_json(documents([3], day=9)["2025/exsa-3.json"]))
    result = feeds.refresh(feed)
    assert (result.error, result.changes) == (None, {"added": 11})
    assert result.warnings == ["set aside: 2025/exsa-3.json: it does not match its published hash"]
    assert feeds.statuses()["csaf:example"].last_success
    assert (feeds.sync(feed), feeds.bad_files("csaf:example")) == ({"added": 1}, {})


@pytest.mark.parametrize("path", ["2025/exsa-3.json", "2025/named-otherwise.json"])
@pytest.mark.parametrize("fault", [Reply(404), Reply(500), b"{}", as_json({"document": {"tracking": {}}})])
def test_a_bad_document_stops_no_removal_and_is_not_removed(feeds_on_any_store, service, path, fault):
    feeds, feed = feeds_on_any_store, f"csaf:example={service.url}/csaf"
    third = {path: TWELVE["2025/exsa-3.json"]}
    publish_csaf(service, documents(range(4, 16)) | third, algorithm=None)
    feeds.sync(feed)
    publish_csaf(service, documents(range(5, 16)) | third, algorithm=None)
    service.files[f"/csaf/{path}"] = fault
    assert (feeds.sync(feed), list(feeds.bad_files("csaf:example"))) == ({"removed": 1}, [path])
    assert (feeds.sync(feed), list(feeds.bad_files("csaf:example"))) == ({}, [path])
    publish_csaf(service, documents(range(5, 16)), algorithm=None)
    assert (feeds.sync(feed), feeds.bad_files("csaf:example")) == ({"removed": 1}, {})


def test_many_bad_documents_fail_the_feed_and_nothing_is_removed(feeds, service):
    feed = f"csaf:example={service.url}/csaf"
    publish_csaf(service, documents(range(30)))
    feeds.sync(feed)
    publish_csaf(service, documents(range(1, 30)))
    for path in documents(range(1, 7)):
        del service.files[f"/csaf/{path}"]
    result = feeds.refresh(feed)
    assert (result.error.startswith("6 of 29 listed files could not be had"), result.changes) == (True, {})


def test_an_edit_under_the_old_date_is_read_within_the_period(feeds, service, clock):
    feed = f"csaf:example={service.url}/csaf"
    publish_csaf(service, TWELVE, algorithm=None)
    feeds.sync(feed)
    edited = documents(range(12))
    edited["2025/exsa-3.json"]["document"]["title"] = "Edited"
    publish_csaf(service, edited, algorithm=None)
    service.paths()
    revised, reads = 0, []
    for _ in range(5):
        clock.now += timedelta(days=6)
        revised += feeds.sync(feed).get("revised", 0)
        reads.append([path for path in service.paths() if path.removeprefix("/csaf/") in TWELVE])
    assert (revised, sum(map(len, reads))) == (1, 12)
    assert max(map(len, reads)) < 12


def test_a_throttled_first_read_is_finished_and_not_repeated(feeds, service, clock):
    feed = f"csaf:example={service.url}/csaf/feed.json"
    publish_csaf(service, TWELVE)
    service.faults["/csaf/2025/exsa-5.json"].append(Reply(429, headers={"Retry-After": "3600"}))
    result = feeds.refresh(feed)
    assert ("come back" in result.error, result.changes) == (True, {"added": 7})
    assert feeds.sync(feed) == {"added": 5}
    clock.now += timedelta(days=7)
    assert feeds.fetch(feed)["csaf:example"].files < 12


@pytest.mark.parametrize("absent", [Reply(400), b"<html>Welcome</html>"])
def test_files_that_need_not_be_there_may_be_absent_in_odd_ways(feeds, service, absent):
    publish_csaf(service, TWELVE, algorithm="sha512")
    service.absent = 400
    service.files |= {"/csaf/deletions.csv": absent, "/csaf/archive_latest.txt": absent}
    assert feeds.sync(f"csaf:example={service.url}/csaf") == {"added": 12}


def delete(service, *numbers, day):
    """The files stay listed."""
    paths = documents(numbers)
    service.files["/csaf/deletions.csv"] = "".join(f'"{p}","2025-01-{day:02}T00:00:00+00:00"\n' for p in paths).encode()
    for path in paths:
        del service.files[f"/csaf/{path}"]


def test_a_deleted_document_that_stays_listed_is_removed_and_can_return(feeds, service):
    feed = f"csaf:redhat={service.url}/csaf"
    publish_csaf(service, documents(range(13)))
    service.files["/csaf/index.txt"] += b"\n2025/exsa-13.json"
    service.files["/csaf/2025/exsa-13.json"] = b""
    delete(service, 12, 13, day=2)
    assert (feeds.sync(feed), feeds.bad_files("csaf:redhat")) == ({"added": 12}, {})
    publish_csaf(service, TWELVE)
    delete(service, 3, day=2)
    assert (feeds.sync(feed), feeds.bad_files("csaf:redhat")) == ({"removed": 1}, {})
    publish_csaf(service, TWELVE | documents([3], day=3))
    assert feeds.sync(feed) == {"added": 1}


def singles(service):
    return sorted(path.removeprefix("/csaf/") for path in service.paths() if re.search(r"exsa-\d+\.json$", path))


def test_a_whole_read_starts_from_the_archive(feeds, service):
    feed = f"csaf:redhat-vex={service.url}/csaf"
    archive = publish_csaf_archive(service, TWELVE | documents([0], day=5))
    publish_csaf(service, TWELVE | documents([0], day=5) | documents([3, 12], day=6))
    # It is listed under the time at which its file was written, well before the archive was packed.
    service.files["/csaf/changes.csv"] += b'"2025/exsa-1.json","2025-01-02T00:00:00+00:00"\n'
    delete(service, 4, day=6)
    result = feeds.refresh(feed)
    assert (result.changes, result.observed.read, result.warnings) == ({"added": 12}, 12, [])
    assert singles(service) == ["2025/exsa-12.json", "2025/exsa-3.json"]
    assert (feeds.sync(feed), archive in service.paths()) == ({}, False)
    service.files["/csaf/deletions.csv"] += b'"2025/exsa-5.json","2025-01-07T00:00:00+00:00"\n'
    assert feeds.sync(feed) == {"removed": 1}


def test_the_archive_is_read_again_for_edits_under_the_old_date(feeds, service, clock):
    feed, edited = f"csaf:redhat={service.url}/csaf", documents(range(12))
    publish_csaf(service, TWELVE)
    publish_csaf_archive(service, TWELVE)
    feeds.sync(feed)
    edited["2025/exsa-3.json"]["document"]["title"] = "Edited"
    publish_csaf_archive(service, edited)
    clock.now += timedelta(days=30)
    assert (feeds.sync(feed), singles(service)) == ({"revised": 1}, [])


@pytest.mark.parametrize("fault", ["cut", "hash", "absent"])
def test_a_small_feed_does_without_a_bad_archive(feeds, service, fault):
    publish_csaf(service, TWELVE)
    archive = publish_csaf_archive(service, TWELVE)
    service.files |= {
        "cut": {archive: service.files[archive][:-9]},
        "hash": {f"{archive}.sha256": b"0" * 64},
        "absent": {archive: Reply(404)},
    }[fault]
    result = feeds.refresh(f"csaf:redhat={service.url}/csaf")
    assert (result.error, result.changes, len(singles(service))) == (None, {"added": 12}, 12)
    assert "is unusable" in result.warnings[0]


def test_a_large_feed_waits_for_its_archive_and_goes_on_with_changes(feeds, service, monkeypatch):
    monkeypatch.setattr(csaf_feed, "MOST_SINGLE_DOCUMENTS", 5)
    feed = f"csaf:redhat={service.url}/csaf"
    publish_csaf(service, TWELVE)
    archive = publish_csaf_archive(service, TWELVE)
    service.faults[archive].append(Reply(404))
    assert (feeds.refresh(feed).error, singles(service)) == (f"{archive[6:]}: HTTP 404 Not Found", [])
    assert feeds.sync(feed) == {"added": 12}
    publish_csaf(service, documents(range(1, 13)))
    service.faults[archive].append(Reply(404))
    assert (feeds.sync(feed), list(feeds.bad_files("csaf:redhat"))) == ({"added": 1}, [archive[6:]])
    publish_csaf(service, documents(range(1, 14)))
    assert (feeds.sync(feed), feeds.bad_files("csaf:redhat")) == ({"added": 1, "removed": 1}, {})


@pytest.mark.parametrize(("role", "added"), [("csaf_provider", {"added": 12}), ("csaf_trusted_provider", {})])
def test_only_a_trusted_provider_must_have_hashes(feeds, service, role, added):
    publish_csaf(service, TWELVE, algorithm=None)
    service.files[WELL_KNOWN] = as_json({"role": role, "distributions": [{"directory_url": f"{service.url}/csaf"}]})
    result = feeds.refresh(f"csaf:example={service.url}")
    assert (result.changes, "hash file is missing" in (result.error or "")) == (added, not added)


def test_a_directory_without_dates_is_read_daily(feeds, service, clock):
    def sync(published):
        publish_csaf(service, published)
        del service.files["/csaf/changes.csv"]
        return feeds.sync(f"csaf:example={service.url}/csaf")

    assert sync(TWELVE) == {"added": 12}
    assert feeds.fetch(f"csaf:example={service.url}/csaf")["csaf:example"].outcome == "unchanged"
    clock.now += timedelta(days=1)
    assert sync(TWELVE | documents([3], day=2)) == {"revised": 1}


@pytest.mark.parametrize("where", ["index", "entry", "hash", "metadata"])
def test_no_listing_leads_to_another_host_or_path(feeds, service, elsewhere, where):
    publish_csaf(service, documents([1]))
    own = f"{service.url}/csaf/2025/exsa-1.json"
    base, path, data = {
        "index": ("", "index.txt", f"../private.json\n//{elsewhere.url[7:]}/a.json".encode()),
        "entry": (
            "feed.json",
            "feed.json",
            as_json({"feed": {"entry": [{"content": {"src": f"{elsewhere.url}/a.json"}}]}}),
        ),
        "hash": (
            "feed.json",
            "feed.json",
            service.files["/csaf/feed.json"].replace(f"{own}.sha256".encode(), b"/private"),
        ),
        "metadata": ("", "provider-metadata.json", as_json({"distributions": [rolie(f"{elsewhere.url}/feed.json")]})),
    }[where]
    service.files[f"/csaf/{path}"] = data
    result = feeds.refresh(f"csaf:example={service.url}/csaf/{base}")
    assert "outside" in (result.error or result.warnings[0])
    assert elsewhere.paths() == []
    assert all(path.startswith("/csaf/") for path in service.paths())


def test_an_error_page_is_no_listing(feeds, service):
    service.files["/csaf/index.txt"] = b"<html>Maintenance</html>"
    assert "not a whole list of JSON files" in feeds.refresh(f"csaf:example={service.url}/csaf").error


def list_ahead(service):
    """Document 3 is listed under a later date than its own."""
    publish_csaf(service, TWELVE | documents([3], day=2), algorithm=None)
    service.files["/csaf/2025/exsa-3.json"] = as_json(TWELVE["2025/exsa-3.json"])


@pytest.mark.parametrize("base", ["/csaf", "/csaf/feed.json"])
def test_a_document_behind_its_listing_is_asked_for_again(feeds, service, base):
    feed = f"csaf:example={service.url}{base}"
    list_ahead(service)
    assert [feeds.sync(feed), feeds.sync(feed)] == [{"added": 12}, {}]
    publish_csaf(service, TWELVE | documents([3], day=2), algorithm=None)
    assert feeds.sync(feed) == {"revised": 1}


def test_a_document_that_stays_behind_is_read_four_times(feeds, service, clock, monkeypatch):
    monkeypatch.setattr(csaf_feed, "READ_AGAIN_DAYS", 10_000)
    list_ahead(service)
    reads = []
    for hours in (0, 1, 1, 1, 24, 24, 24, 100):
        clock.now += timedelta(hours=hours)
        feeds.sync(f"csaf:example={service.url}/csaf")
        reads.append(service.paths().count("/csaf/2025/exsa-3.json"))
    assert reads == [1, 1, 1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(("lost", "other"), [("index.txt", "changes.csv"), ("changes.csv", "index.txt")])
def test_a_listing_that_goes_missing_removes_nothing_until_that_is_allowed(feeds, mirror, clock, lost, other):
    feed = f"csaf:example={mirror.url}/csaf"
    publish_csaf(mirror, documents(range(1, 20)))
    shorter = mirror.files[f"/csaf/{other}"]
    publish_csaf(mirror, documents(range(20)))
    mirror.files[f"/csaf/{other}"] = shorter
    assert feeds.sync(feed) == {"added": 20}
    publish_csaf(mirror, documents(range(1, 21)))
    del mirror.files[f"/csaf/{lost}"]
    for changes in ({"added": 1}, {}):
        result = feeds.refresh(feed)
        assert (result.error.startswith(lost), "nothing is removed" in result.error) == (True, True)
        assert result.changes == changes
        clock.now += timedelta(days=8)
    assert feeds.sync(feed, allow_removals=True) == {"removed": 1}
    assert feeds.sync(feed) == {}


def test_metadata_that_goes_missing_is_not_replaced_by_a_shorter_directory(feeds, mirror):
    publish_csaf(mirror, TWELVE)
    mirror.files["/csaf/provider-metadata.json"] = as_json({"distributions": [rolie(f"{mirror.url}/csaf/feed.json")]})
    assert feeds.sync(f"csaf:example={mirror.url}/csaf") == {"added": 12}
    del mirror.files["/csaf/provider-metadata.json"], mirror.files["/csaf/changes.csv"]
    mirror.files["/csaf/index.txt"] = "\n".join(documents(range(11))).encode()
    result = feeds.refresh(f"csaf:example={mirror.url}/csaf")
    assert ("nothing is removed" in result.error, result.changes) == (True, {})


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize("by_rolie", [False, True])
def test_a_copy_of_a_whole_host_stands_for_that_host(feeds, service, elsewhere, tmp_path, in_folder, by_rolie):
    original = f"{elsewhere.url}/advisories"
    publish_csaf(service, TWELVE, "/copy/advisories", links=original)
    listed = rolie(f"{original}/feed.json") if by_rolie else {"directory_url": original}
    service.files[f"/copy{WELL_KNOWN}"] = as_json(
        {"canonical_url": elsewhere.url + WELL_KNOWN, "distributions": [listed]}
    )
    base = service.copy_to(tmp_path / "gap") if in_folder else service.url
    assert feeds.sync(f"csaf:example={base}/copy") == {"added": 12}
    assert elsewhere.paths() == []


def test_a_copy_of_a_whole_host_cannot_lead_out_of_the_copy(feeds, service, elsewhere):
    listed = [{"directory_url": f"{elsewhere.url}/../private"}]
    service.files[f"/copy{WELL_KNOWN}"] = as_json(
        {"canonical_url": elsewhere.url + WELL_KNOWN, "distributions": listed}
    )
    assert "outside" in feeds.refresh(f"csaf:example={service.url}/copy").error
    assert all(path.startswith("/copy/") for path in service.paths())
