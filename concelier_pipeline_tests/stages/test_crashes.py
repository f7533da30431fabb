"""A run that dies at any point is finished by the next one."""

import itertools
import random
import subprocess
from collections import Counter

import psutil
import pytest

from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.settings import Settings
from concelier_pipeline.store.tables import OBSERVATIONS
from concelier_pipeline_tests.support.command import CONCELIER, concelier_json
from concelier_pipeline_tests.support.kills import Killed, dying_in_transaction
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv, write
from concelier_pipeline_tests.support.servers import wait_until


def history(pipeline):
    observed = Counter(
        (e["advisory_ids"][0], e["trace"]["revision"], e["trace"]["change"]) for e in pipeline.export("events")
    )
    linked = Counter((e["advisory_id"], e["change"]) for e in pipeline.export("events", LINKSET_UPDATED))
    return pipeline.members(), observed, linked


def test_dying_in_each_transaction_in_turn_loses_and_doubles_nothing(pipeline, any_store):
    others = [osv(f"X-{number}") for number in range(9)]
    before = [osv("GHSA-a", cve(1)), osv("GO-1", "GHSA-a"), osv("GO-2"), *others]
    after = [osv("GHSA-a", cve(1)), osv("GO-1", day=2), osv("GO-3", cve(1)), *others]
    snapshot = {"feed": "mirror", "snapshot": True}
    for records in (before, after):
        pipeline.run(*records, **snapshot)
    expected = history(pipeline)

    # Both stores run the same transactions. MongoDB is far slower here, so it tries every third.
    for number in itertools.count(0, 3 if any_store == "mongo" else 1):
        tenant = pipeline.another()
        tenant.run(*before, **snapshot)
        try:
            with dying_in_transaction(tenant, number):
                tenant.run(*after, **snapshot)
            break
        except Killed:
            tenant.run(*after, **snapshot)
        assert history(tenant) == expected, number
    assert number > 15


@pytest.fixture
def large_input(tmp_path):
    """Enough for worker processes and several batches in every stage."""
    files = [
        [osv(f"GHSA-{n}", cve(n), vector=CRITICAL, details="." * 4000), osv(f"GO-{n}", f"GHSA-{n}", vector=MEDIUM)]
        for n in range(4200)
    ]
    folder = write(tmp_path / "input", *files)
    reference = Pipeline(Settings(home=tmp_path / "reference", workers=1))
    return folder, reference.run(folder).digest


def assert_every_event_once(pipeline):
    events = pipeline.export("events")
    assert len(events) == len({event["advisory_ids"][0] for event in events}) == 8400
    assert len(pipeline.export("events", LINKSET_UPDATED)) == 4200


def test_kill_9_in_each_stage_then_a_run_gives_the_same_result(pipeline, large_input):
    folder, digest = large_input
    seeded_random = random.Random(1)
    with pipeline.store() as store:
        moments = [
            lambda: store.count(OBSERVATIONS),
            lambda: pipeline.state().revisions,
            lambda: pipeline.state().linked_through,
            lambda: pipeline.state().linkset_events,
        ]
        for reached in moments:
            with subprocess.Popen([*CONCELIER, "run", folder], stdout=subprocess.DEVNULL) as process:
                wait_until(reached, "the stage to begin", 500)
                workers = psutil.Process(process.pid).children() if process.poll() is None else []
                psutil.wait_procs(workers, timeout=seeded_random.random() / 50)
                process.kill()
            wait_until(lambda workers=workers: not any(map(_alive, workers)), "the workers to end with their parent")
    assert concelier_json("run", folder)["digest"] == digest
    assert_every_event_once(pipeline)


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_first_runs_at_once_do_no_harm(pipeline, large_input):
    folder, digest = large_input
    runs = [subprocess.Popen([*CONCELIER, "run", folder], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert pipeline.state().digest == digest
    assert_every_event_once(pipeline)
