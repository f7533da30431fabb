"""A run, a take-back and a replay order a record's copies alike. The histories are random, and seeded."""

import random

import pytest

from concelier_pipeline.stages.observe.read.intake import InputBatch
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.pipeline import _files
from concelier_pipeline_tests.support.records import cve, osv

# Each record has a history of its own, so one tenant tries hundreds of histories.
RECORDS = [f"GHSA-{number}" for number in range(300)]


def random_copy(chance, name, edit):
    date = chance.choice(["2025-01-01", "2025-01-02", "2025-01-03", "2025-01-04", "2205-01-01", "2205-01-02"])
    modified = {"modified": f"{date}T00:00:00Z"}
    return {"id": name} | modified if chance.random() < 0.1 else osv(name, summary=edit) | modified


def random_run(chance, feeds, edits=("a", "b")):
    """Returns, by feed, copies of some of the records. Some of them come twice."""
    names = {feed: [name for name in RECORDS * 2 if chance.random() < 0.25] for feed in feeds}
    return {feed: [random_copy(chance, name, chance.choice(edits)) for name in names[feed]] for feed in feeds}


def read(tenant, by_feed=None, **options):
    with tenant.open() as run:
        batches = [InputBatch(_files(records), feed) for feed, records in (by_feed or {}).items()]
        return run.id, observe(run, batches, **options)


def current(tenant):
    return {copy["advisoryId"]: (copy["modifiedAt"], copy["title"]) for copy in tenant.export("observations")}


@pytest.mark.parametrize("seed", range(3))
def test_a_replay_changes_nothing(embedded, seed):
    chance = random.Random(seed)
    for _ in range(6):
        run_id, _ = read(embedded, random_run(chance, chance.sample("abc", chance.randint(1, 2))))
        if chance.random() < 0.3:
            read(embedded, mistakes=[run_id])
        before = current(embedded)
        read(embedded, replay=True)
        assert current(embedded) == before


@pytest.mark.parametrize("seed", range(3))
def test_a_run_that_is_taken_back_equals_one_never_made(embedded, seed):
    chance, control = random.Random(seed), embedded.another()
    for _ in range(6):
        sound = random_run(chance, chance.sample("abc", chance.randint(1, 2)))
        read(embedded, sound)
        read(control, sound)
        assert current(embedded) == current(control)
        mistake, _ = read(embedded, random_run(chance, chance.sample("abc", chance.randint(1, 2))))
        read(embedded, mistakes=[mistake])
        assert current(embedded) == current(control)


@pytest.mark.parametrize("seed", range(3))
def test_what_another_feed_brought_after_the_mistake_is_weighed_as_it_would_have_been(embedded, seed):
    chance, control = random.Random(seed), embedded.another()
    for feed in "aba":
        sound = random_run(chance, feed)
        read(embedded, sound)
        read(control, sound)
    mistake, _ = read(embedded, random_run(chance, "a"))
    later, mistaken = random_run(chance, "c"), current(embedded)
    read(embedded, later)
    read(control, later)
    unchanged = [name for name, copy in current(embedded).items() if copy == mistaken.get(name)]
    read(embedded, mistakes=[mistake])
    ours, theirs = current(embedded), current(control)
    assert [ours.get(name) for name in unchanged] == [theirs.get(name) for name in unchanged]


def test_a_mistyped_year_stays_corrected_when_a_later_run_is_taken_back(pipeline):
    def copy(fixed, modified):
        return osv("GHSA-a", cve(1), package="widget", span=("0", fixed)) | {"modified": f"{modified}T00:00:00Z"}

    pipeline.run(copy("1.0.0", "2205-01-01"), feed="a")
    pipeline.run(copy("2.0.0", "2025-01-02"), feed="b")
    mistake = pipeline.run(copy("0.5.0", "2025-01-03"))
    read(pipeline, mistakes=[mistake.id])
    pipeline.run()
    assert verdicts(pipeline, "pkg:npm/widget@1.5.0") == {cve(1): "affected"}
