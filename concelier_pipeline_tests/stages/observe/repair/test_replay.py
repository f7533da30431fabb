"""A reader with a fault stores records; the mended reader then replays them."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.linking import conflicts
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.problems import rejected
from concelier_pipeline.model.reading import Reading, Record
from concelier_pipeline.stages.link import build as link
from concelier_pipeline.stages.observe.read import files as reading
from concelier_pipeline.stages.observe.repair import replay
from concelier_pipeline.store.tables import PROBLEMS
from concelier_pipeline_tests.support.records import cve, osv

A = cve(1)


@contextmanager
def faulty_reader(misread):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "read_file", lambda file, source: misread(file, read_file(file, source)))
        yield


def with_fields(**fields):
    return lambda _, read: Reading([Record(r.upstream, replace(r.observation, **fields)) for r in read.records])


@pytest.mark.parametrize("asked", [True, False], ids=["asked for", "new reader version"])
def test_a_replay_links_by_the_mended_reading_and_emits_no_observation_event(pipeline, monkeypatch, asked):
    with faulty_reader(with_fields(aliases=())):
        pipeline.run(osv("GHSA-a", A), osv("GO-1", A))
    assert set(pipeline.members()) == {"GHSA-a", "GO-1"}
    events = pipeline.export("events")
    if not asked:
        monkeypatch.setattr(replay, "READER_VERSION", READER_VERSION + 1)
    assert pipeline.run(replay=asked).observed.rederived == 2
    assert pipeline.members() == {A: {"GHSA-a", "GO-1"}}
    assert pipeline.export("events") == events


def test_a_replay_reads_what_was_rejected(pipeline):
    with faulty_reader(lambda file, _: Reading(rejections=[rejected(file.name, "a fault of ours", file.data)])):
        pipeline.run(osv("GO-1"), source="mirror")
    ran = pipeline.run(replay=True)
    assert (ran.observed.added, ran.emitted.emitted) == (1, 1)
    assert pipeline.show("GO-1")["source"] == "mirror"
    with pipeline.store() as store:
        assert [row.open for row in store.find(PROBLEMS)] == [0]


def test_a_rejected_copy_read_late_does_not_displace_the_edit_that_followed_it(pipeline):
    with faulty_reader(lambda file, _: Reading(rejections=[rejected(file.name, "a fault of ours", file.data)])):
        pipeline.run([osv("GO-1", summary="first"), osv("GO-2")])
    # The same file name, with other content.
    pipeline.run(osv("GO-1", summary="edited"))
    assert pipeline.run(replay=True).emitted.emitted == 1
    assert (pipeline.show("GO-1")["title"], set(pipeline.members())) == ("edited", {"GO-1", "GO-2"})
    assert pipeline.run(replay=True).emitted.emitted == 0


def test_a_copy_that_lost_by_a_misread_date_becomes_current(pipeline):
    with faulty_reader(with_fields(modified_at=None)):
        pipeline.run(osv("GO-1", summary="later", day=9))
        pipeline.run(osv("GO-1", summary="earlier", day=2))
    assert pipeline.show("GO-1")["title"] == "earlier"
    assert pipeline.run(replay=True).emitted.emitted == 1
    assert pipeline.show("GO-1")["title"] == "later"


def test_new_linking_rules_reach_an_existing_store_at_its_next_run(pipeline, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setitem(conflicts._RULES, "range-disagree", lambda scene: ())
        earlier.setattr(link, "RULES_VERSION", link.RULES_VERSION - 1)
        pipeline.run(osv("GHSA-a", A, package="widget"), osv("GO-1", A, package="widget", span=("0", "3.0.0")))
        assert pipeline.conflicts(A) == {}
    pipeline.run()
    assert pipeline.conflicts(A) == {"range-disagree": ["pkg:npm/widget@2.0.0"]}
