import pytest

from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.store.state import FEED_PREFIX, FeedState, load_document
from concelier_pipeline_tests.support.records import cve, kev, osv

TEN = [osv(f"GO-{number}") for number in range(10)]
SNAPSHOT = {"feed": "mirror", "snapshot": True}


def changes(pipeline, after):
    return [(event["advisory_ids"][0], event["trace"]["change"]) for event in pipeline.export("events")[after:]]


def test_absence_from_plain_paths_removes_nothing(pipeline):
    pipeline.run(*TEN)
    assert pipeline.run(*TEN[1:]).observed.removed == 0
    assert len(pipeline.members()) == 10


def test_a_snapshot_removes_what_it_lacks_and_a_later_arrival_restores_it(pipeline):
    whole = pipeline.run(*TEN, **SNAPSHOT).digest
    ran = pipeline.run(*TEN[1:], **SNAPSHOT)
    assert (ran.observed.removed, ran.linked.removed, len(pipeline.export("cache"))) == (1, 1, 9)
    assert pipeline.run(*TEN[1:], **SNAPSHOT).emitted.emitted == 0
    assert pipeline.run(TEN[0]).digest == whole
    assert changes(pipeline, 10) == [("GO-0", "removed"), ("GO-0", "restored")]
    assert pipeline.faults() == {}


def test_a_record_goes_only_when_the_last_feed_drops_it(pipeline):
    for feed in ("one", "two"):
        pipeline.run(*TEN, feed=feed, snapshot=True)
    assert [pipeline.run(*TEN[1:], feed=feed, snapshot=True).observed.removed for feed in ("one", "two")] == [0, 1]


def test_a_snapshot_that_lost_over_a_tenth_is_held_until_an_operator_allows_it(pipeline):
    pipeline.run(*TEN, **SNAPSHOT)
    shrunk = [*TEN[2:], *(osv(f"GO-new-{number}") for number in range(20))]
    held = pipeline.run(*shrunk, **SNAPSHOT).observed
    assert (held.added, held.removed) == (20, 0)
    assert "2 of the feed's 10 records" in held.held["mirror"]
    allowed = pipeline.run(*TEN[2:], **SNAPSHOT, allow_removals=True)
    assert (allowed.observed.removed, allowed.observed.held) == (22, {})
    with pipeline.store() as store:
        assert load_document(store, FEED_PREFIX + "mirror", FeedState).allowed_removals == {allowed.id: 22}


def test_a_snapshot_with_an_unreadable_file_removes_nothing_even_if_allowed(pipeline):
    pipeline.run(*TEN, **SNAPSHOT)
    ran = pipeline.run(*TEN[1:], InputFile("0.json", b'{"id": '), **SNAPSHOT, allow_removals=True)
    assert ran.observed.removed == 0
    assert "unreadable" in ran.observed.held["mirror"]


def test_a_bad_file_holds_nothing_where_nothing_is_absent(pipeline):
    observed = pipeline.run(*TEN, InputFile("0.json", b'{"id": '), **SNAPSHOT).observed
    assert (observed.rejected, observed.held) == (1, {})


def test_a_kev_catalogue_is_always_a_snapshot_and_an_older_one_changes_nothing(pipeline):
    old, new = kev(range(12)), kev(range(1, 13), day=2)
    pipeline.run(old)
    latest = pipeline.run(new).digest
    assert changes(pipeline, 12) == [(cve(12), "created"), (cve(0), "removed")]
    old["vulnerabilities"][3]["product"] = "Edited"
    again = pipeline.run(old)
    assert (again.digest, again.emitted.emitted, again.observed.stale) == (latest, 0, 2)
    assert "older" in again.observed.warnings[0]


@pytest.mark.parametrize("together", [True, False])
def test_an_incomplete_catalogue_hides_nothing_of_an_older_complete_one(pipeline, together):
    january, february, march = kev(range(10)), kev(range(12), day=2), kev([0], day=3) | {"count": 12}
    march["vulnerabilities"][0]["vulnerabilityName"] = "Edited in March"
    runs = [pipeline.run(march, january)] if together else [pipeline.run(march), pipeline.run(january)]
    assert "incomplete" in runs[0].observed.held["kev"]
    assert (len(pipeline.members()), pipeline.run(february).observed.added) == (10, 2)
    assert pipeline.show(cve(0))["title"] == "Edited in March"


def test_a_catalogue_with_no_date_counts_as_the_oldest(pipeline):
    pipeline.run(kev(range(12)))
    assert pipeline.run(kev(range(1, 13)) | {"dateReleased": "1/1/2025"}).emitted.emitted == 0


def test_a_catalogue_inside_a_list_is_rejected_with_the_cause(embedded):
    observed = embedded.run([kev(range(3)), osv("GO-1")]).observed
    assert (observed.added, "a file of its own" in observed.rejections[0]) == (1, True)


@pytest.mark.parametrize("body", [b'{"message": "rate limit exceeded"}', b"{}", b"[]", b"null"])
def test_an_error_saved_over_a_record_does_not_remove_it(embedded, body):
    embedded.run(*TEN, **SNAPSHOT)
    ran = embedded.run(InputFile("elsewhere/0.json", body), *TEN[1:], **SNAPSHOT)
    assert (ran.observed.removed, list(ran.observed.held)) == (0, ["mirror"])
    # Under another name only an error is suspect, since a snapshot's files may be named for their day.
    ran = embedded.run(InputFile("package.json", body), *TEN[1:], **SNAPSHOT)
    assert ran.observed.removed == (0 if b"rate limit" in body else 1)


def test_an_old_copy_that_undoes_a_removal_brings_back_the_latest(pipeline):
    pipeline.run(osv("GO-0", summary="latest", day=5), *TEN[1:], **SNAPSHOT)
    pipeline.run(*TEN[1:], **SNAPSHOT)
    pipeline.run(osv("GO-0", summary="old"))
    assert pipeline.show("GO-0")["title"] == "latest"


def test_of_two_catalogues_in_one_run_the_newer_counts(pipeline):
    pipeline.run(kev(range(1, 13), day=2), kev(range(12)))
    assert set(pipeline.members()) == {cve(number) for number in range(1, 13)}


def test_a_catalogue_shorter_than_its_own_count_removes_nothing(pipeline):
    pipeline.run(kev(range(12)))
    ran = pipeline.run(kev(range(11), day=2) | {"count": 12})
    assert (ran.observed.removed, list(ran.observed.held)) == (0, ["kev"])
