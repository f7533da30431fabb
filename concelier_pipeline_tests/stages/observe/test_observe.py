import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.observe.choose import current_copies as choose
from concelier_pipeline.store.tables import OBSERVATIONS, PROBLEMS
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv


def titles(pipeline):
    return [observation["title"] for observation in pipeline.export("observations")]


def counts(ran):
    observed = ran.observed
    return observed.added, observed.revised, observed.unchanged, observed.stale


def test_the_same_input_again_writes_and_emits_nothing(pipeline):
    records = [osv("GHSA-a", cve(1)), osv("GO-1", cve(1))]
    first = pipeline.run(*records)
    before = pipeline.export("linksets"), pipeline.export("cache"), pipeline.export("events")
    relaid = [InputFile("b.json", json.dumps(record, indent=3, sort_keys=True).encode()) for record in records]
    again = pipeline.run(*relaid)
    assert (counts(first), counts(again)) == ((2, 0, 0, 0), (0, 0, 2, 0))
    assert (again.linked.examined, again.linked.written, again.emitted.emitted) == (0, 0, 0)
    assert (pipeline.export("linksets"), pipeline.export("cache"), pipeline.export("events")) == before


def test_the_latest_copy_wins_and_the_others_are_kept(pipeline):
    undated = osv("GO-1", summary="undated") | {"modified": "0001-01-01T00:00:00Z"}
    assert counts(pipeline.run(osv("GO-1", summary="new", day=5), undated)) == (1, 0, 0, 1)
    assert counts(pipeline.run(osv("GO-1", summary="old", day=4))) == (0, 0, 0, 1)
    assert titles(pipeline) == ["new"]
    with pipeline.store() as store:
        assert store.count(OBSERVATIONS) == 3


def test_an_edit_and_its_revert_under_one_date_are_three_revisions_and_three_events(pipeline):
    for title in "ABA":
        pipeline.run(osv("GO-1", summary=title))
        assert titles(pipeline) == [title]
    events = pipeline.export("events")
    a, b = (event["observation_ids"][0] for event in events[:2])
    assert [(e["observation_ids"], e["trace"]["revision"], e["trace"]["supersedes"]) for e in events] == [
        ([a], 1, None),
        ([b], 2, a),
        ([a], 3, b),
    ]
    assert len({event["event_id"] for event in events}) == 3


def test_a_tie_within_a_run_goes_to_the_withdrawn_copy_even_across_batches(pipeline, monkeypatch):
    monkeypatch.setattr(choose, "_BATCH", 2)
    copies = [osv("GO-1", summary=str(n)) for n in range(6)]
    ran = pipeline.run(
        *copies, osv("GO-1", summary="gone", withdrawn="2025-01-01T00:00:00Z"), osv("GO-10", summary="x")
    )
    assert titles(pipeline) == ["gone", "x"]
    assert ran.emitted.emitted == 2


@pytest.mark.parametrize("edits", ["ABC", "ACB", "BAC", "BCA", "CAB", "CBA"])
def test_feeds_that_repeat_themselves_never_swap_a_record(embedded, edits):
    ours, theirs, edited = (osv("GO-1", summary=title) for title in edits)
    embedded.run(ours, feed="one")
    embedded.run(theirs, feed="two")
    embedded.run(edited, feed="two")
    for _ in range(2):
        assert embedded.run(ours, feed="one").emitted.emitted == 0
        assert embedded.run(edited, feed="two").emitted.emitted == 0


def test_a_bad_file_is_kept_with_its_cause_until_it_comes_again_whole(pipeline):
    whole = json.dumps(osv("GO-1")).encode()
    ran = pipeline.run(InputFile("a.json", whole[:20]), osv("GO-2"), InputFile("README.md"))
    assert (ran.observed.added, ran.observed.rejected, ran.observed.skipped) == (1, 1, 1)
    assert ran.observed.rejections[0].startswith("a.json: ")
    with pipeline.store() as store:
        assert [row.open for row in store.find(PROBLEMS)] == [1]
        pipeline.run(InputFile("a.json", whole))
        assert [row.open for row in store.find(PROBLEMS)] == [0]


def test_a_source_override_makes_another_record(pipeline):
    pipeline.run(osv("GO-1"))
    pipeline.run(osv("GO-1"), source="mirror")
    assert [member["source"] for member in pipeline.show("GO-1")["members"]] == ["go", "mirror"]


NAMES = st.sampled_from([cve(1), cve(2), "GHSA-a", "GHSA-b", "GO-1", "PYSEC-1", "X-1"])
COPIES = st.tuples(NAMES, st.lists(NAMES, max_size=3), st.sampled_from([None, CRITICAL, MEDIUM]), st.integers(1, 4))


@settings(max_examples=40)
@given(st.lists(COPIES, min_size=1, max_size=12), st.randoms())
def test_any_order_and_any_split_into_runs_gives_the_same_digest(tmp_path_factory, copies, seeded_random):
    records = [
        osv(own, *aliases, vector=vector, package="widget", span=("0", f"{fixed}.0.0"), day=day)
        for day, (own, aliases, vector, fixed) in enumerate(copies, 1)
    ]
    at_once, split = (Pipeline(load_settings(tmp_path_factory.mktemp("home"))) for _ in range(2))
    expected = at_once.run(*records).digest
    seeded_random.shuffle(records)
    while records:
        size = seeded_random.randint(1, len(records))
        seeded_random.choice([split.run, split.ingest])(*records[:size])
        del records[:size]
    assert split.run().digest == expected
