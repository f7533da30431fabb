from datetime import timedelta

import pytest

from concelier_pipeline_tests.formats.samples import csaf
from concelier_pipeline_tests.support.feed_servers import as_json, publish_csaf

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
    assert result.error.endswith("2025/exsa-3.json: it does not match its published hash")
    assert result.changes == {"added": 11}
    assert feeds.sync(feed) == {"added": 1}


def test_a_whole_read_that_misses_a_document_removes_nothing(feeds, service):
    feed = f"csaf:example={service.url}/csaf"
    publish_csaf(service, documents(range(30)))
    feeds.sync(feed)
    publish_csaf(service, documents(range(1, 30)))
    del service.files["/csaf/2025/exsa-3.json"]
    result = feeds.refresh(feed)
    assert ("HTTP 404" in result.error, result.changes) == (True, {})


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
    assert "outside" in feeds.refresh(f"csaf:example={service.url}/csaf/{base}").error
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


def test_a_document_that_stays_behind_is_read_four_times(feeds, service, clock):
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
