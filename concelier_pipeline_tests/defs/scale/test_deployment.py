"""The commands of docs/how-to/deployment.md, on real servers and two real workers."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import dagster as dg
import httpx
import psutil
import pytest

from concelier_pipeline.defs.checks.gate import checks
from concelier_pipeline.defs.instance.opening import open_instance
from concelier_pipeline.defs.names import Names
from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.stages.observe.shards import LARGE_BYTES
from concelier_pipeline_tests.support import postgres
from concelier_pipeline_tests.support.brokers import Redis
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv, write
from concelier_pipeline_tests.support.servers import free_port, wait_until

pytestmark = pytest.mark.mongo

SECRET = "hush0hush"
PASSWORD = f"{SECRET}@/{SECRET}"
SET_UP, WORKER, UI, RUN = re.findall(
    r"```sh\n(.*?)```", (CHECKOUT / "docs/how-to/deployment.md").read_text(), re.DOTALL
)


class Deployment:
    def __init__(self, shared, addresses, stack):
        self.shared, self.addresses, self.stack = shared, addresses | {"/shared": str(shared)}, stack
        self.logs = {}

    def start(self, commands, **changes):
        for old, new in (changes | self.addresses).items():
            commands = commands.replace(old, new)
        log = self.shared / f"{len(self.logs)}.log"
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        with log.open("w") as output:
            process = subprocess.Popen(
                ["bash", "-ec", commands],
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,
                # A shell that starts the tests in the background has them ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.logs[process] = log
        self.stack.callback(kill, process)
        return process

    def said(self, process):
        return self.logs[process].read_text()

    def await_words(self, process, pattern):
        wait_until(lambda: process.poll() is not None or re.search(pattern, self.said(process)), pattern)
        assert process.poll() is None, self.said(process)
        return re.search(pattern, self.said(process))[1]

    def await_success(self, process):
        assert process.wait(300) == 0, self.said(process)


def kill(process):
    """As `kill -9` would, with all its children."""
    if process.poll() is None:
        for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                one.kill()
        process.wait()


@pytest.fixture
def deployment(mongod, tmp_path, monkeypatch):
    mongod.empty()
    with ExitStack() as stack:
        port, dump = stack.enter_context(postgres.running("concelier", PASSWORD, "dagster"))
        redis = Redis(tmp_path / "redis")
        stack.callback(redis.kill)
        redis.start("--requirepass", PASSWORD)
        addresses = {
            "mongodb://mongo.example/concelier": mongod.url(),
            "redis.example": f"127.0.0.1:{redis.port}",
            "postgres.example": f"127.0.0.1:{port}",
            "PASSWORD": quote(PASSWORD, safe=""),
        }
        (tmp_path / "shared").mkdir()
        deployment = Deployment(tmp_path / "shared", addresses, stack)
        deployment.await_success(deployment.start(SET_UP))
        monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "shared/concelier"))
        with monkeypatch.context() as opening:
            # Opening the instance sets it, and the commands must not depend on that.
            opening.setenv("DAGSTER_POSTGRES_URL", "")
            deployment.instance = stack.enter_context(open_instance(load_settings()))
        deployment.dump = dump
        yield deployment


def advisories(count):
    """Each flaw has two sources that disagree, and one of them an older copy too."""
    for n in range(count):
        yield osv(f"GHSA-{n}", cve(n), day=2, vector=CRITICAL)
        yield osv(f"PYSEC-{n}", cve(n), vector=MEDIUM)
        yield osv(f"GHSA-{n}", cve(n), day=1, vector=MEDIUM)


def large_archive(path, records):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, record in enumerate(records):
            archive.writestr(f"{number}.json", json.dumps(record).ljust(2 * LARGE_BYTES // len(records)))
    return path


def hand_overs(instance, tenant):
    """Each step that a worker took, with that worker."""
    runs = instance.get_run_ids(dg.RunsFilter(tags={"dagster/partition": tenant}))
    events = [log.dagster_event for run in runs for log in instance.all_logs(run, dg.DagsterEventType.ENGINE_EVENT)]
    return [(e.step_key, by.value) for e in events if (by := e.engine_event_data.metadata.get("Celery worker"))]


def queued_again(instance):
    logs = (log for run in instance.get_run_ids() for log in instance.all_logs(run))
    return [log.step_key for log in logs if "queued again" in log.user_message]


def has_any_output(instance):
    return any(instance.all_logs(run, dg.DagsterEventType.STEP_OUTPUT) for run in instance.get_run_ids())


def outcome(pipeline):
    """Events have the time and the run in them, so they are told apart by what they are about."""
    events = [event for event_type in EVENT_TYPES for event in pipeline.export("events", event_type)]
    assert len({event["event_id"] for event in events}) == len(events) > 0
    about = ((event["event_id"].partition("::")[0], event["trace"]["content_hash"]) for event in events)
    return pipeline.state().digest, sorted(about)


def test_tenants_on_two_workers_outlive_the_killing_of_one(deployment, tmp_path):
    settings, instance, shared = load_settings(), deployment.instance, deployment.shared
    inputs = {
        "acme": large_archive(shared / "advisories.zip", list(advisories(20))),
        "globex": write(shared / "globex", *advisories(3)),
        "initech": write(shared / "initech", *advisories(2)),
    }
    tenants = {name: Pipeline(settings, name) for name in inputs}
    workers = [deployment.start(WORKER) for _ in range(2)]
    names = [deployment.await_words(worker, r"Worker (\S+) is ready") for worker in workers]

    def shards():
        return [(step, worker) for step, worker in hand_overs(instance, "acme") if "read_shard" in step]

    with tenants["acme"].store() as store:
        large = deployment.start(RUN)
        wait_until(lambda: large.poll() is not None or has_any_output(instance), "the input to be split")
        # While we have the tenant's turn to write, neither shard can end.
        with store.transaction():
            small = deployment.start(RUN, **{"advisories.zip": "globex", "acme": "globex"})
            wait_until(lambda: large.poll() is not None or len(shards()) == 2, "both shards to start", 50)
            assert {worker for _, worker in shards()} == set(names), deployment.said(large)
            (lost,) = (step for step, worker in shards() if worker == names[0])
            kill(workers[0])
            # The other shard is slow meanwhile, and must not be taken for lost.
            wait_until(lambda: queued_again(instance), "the loss to be noticed", 40)
    deployment.await_success(large)
    assert (queued_again(instance), shards()[2:]) == ([lost], [(lost, names[1])])
    assert "observations 40 added, 20 stale" in deployment.said(large)

    # A worker may join at any time, and the automation's runs go to the workers too.
    joined = deployment.start(WORKER)
    port = free_port()
    write(settings.home / "inbox/initech", *advisories(2))
    ui = deployment.start(UI, **{"3000": str(port)})
    url = deployment.await_words(ui, r"UI is at (\S+),")
    deployment.await_success(small)
    done = dg.RunsFilter(job_name="inbox", statuses=[dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE])
    wait_until(lambda: instance.get_runs_count(done), "the inbox run", 240)
    assert {run.status.name for run in instance.get_runs()} == {"SUCCESS"}
    assert len({worker for _, worker in hand_overs(instance, "initech")}) == 2

    for name, path in inputs.items():
        alone = Pipeline(Settings(tmp_path / "one-machine"), name)
        alone.run(path)
        assert outcome(tenants[name]) == outcome(alone)
        assert tenants[name].faults() == {}
    for asset in ("observations", "linksets", "linkset_cache", "emitted_events"):
        assert instance.get_materialized_partitions(dg.AssetKey(asset)) == set(inputs)
    for check in checks(Names()):
        results = instance.event_log_storage.get_asset_check_execution_history(check.check_key, 10)
        assert {(one.partition, one.status.name) for one in results} == {(name, "SUCCEEDED") for name in inputs}

    query = """{ instance { info }
        assetNodeOrError(assetKey: {path: ["observations"]}) { ... on AssetNode { dependencyKeys { path } } } }"""
    shown = httpx.post(f"{url}/graphql", json={"query": query}, timeout=60, trust_env=False).json()["data"]
    assert shown["assetNodeOrError"]["dependencyKeys"] == [{"path": ["feeds"]}]
    for process in (ui, joined, workers[1]):
        process.send_signal(signal.SIGTERM)
    for process in (ui, joined, workers[1]):
        deployment.await_success(process)
    history = deployment.dump()
    assert "read_shard" in history
    for text in (history, shown["instance"]["info"], *map(deployment.said, deployment.logs)):
        assert SECRET not in text
        assert "Traceback" not in text
    assert "Warning" not in deployment.said(large)


def test_runs_that_cannot_end_well_say_why_and_the_next_one_works(deployment):
    settings, instance, shared = load_settings(), deployment.instance, deployment.shared
    acme = Pipeline(settings, "acme")
    archive = large_archive(shared / "advisories.zip", list(advisories(2)))
    assert "no Celery worker answers" in concelier("run", archive, status=1).stderr
    worker = deployment.start(WORKER)
    deployment.await_words(worker, "(ready)")

    def fails(process, cause):
        assert (process.wait(120), cause in deployment.said(process)) == (1, True), deployment.said(process)
        assert "Traceback" not in deployment.said(process)
        assert instance.get_runs(limit=1)[0].is_failure

    def await_hand_over(count):
        wait_until(lambda: len(hand_overs(instance, "acme")) == count, "the worker to take the step")

    # While we hold the lease, a run stays in its first step.
    with acme.open() as run, run.lease():
        doomed = deployment.start(RUN)
        for count in (1, 2, 3):
            await_hand_over(count)
            (slot,) = psutil.Process(worker.pid).children()
            slot.kill()
        fails(doomed, "error: 3 workers died in step observations.split")
        interrupted = deployment.start(RUN)
        await_hand_over(4)
        interrupted.send_signal(signal.SIGINT)
        fails(interrupted, "the run was interrupted")

    robbed = deployment.start(RUN)
    wait_until(lambda: has_any_output(instance), "the input to be split")
    archive.unlink()
    fails(robbed, "no such file or folder")
    assert (acme.state().revisions, acme.state().intake.sealed) == (0, False)

    with (settings.home / "concelier.toml").open("a") as file:
        file.write(f'[tenants.acme]\nfeeds = ["folder:own={write(shared / "own", *advisories(3))}"]\n')
    assert concelier_json("run", "--tenant", "acme")["observations"]["added"] == 6
    digest = acme.state().digest
    assert concelier_json("replay", "--tenant", "acme")["digest"] == digest

    # Ctrl-C in the worker's terminal lets its step end, and the run waits for another worker.
    with acme.open() as run, run.lease():
        before = len(hand_overs(instance, "acme"))
        deployment.start(RUN, **{"advisories.zip": "own"})
        await_hand_over(before + 1)
        (waiting,) = instance.get_run_ids(limit=1)
        wait_until(lambda: instance.all_logs(waiting, dg.DagsterEventType.STEP_START), "the step to start")
        os.killpg(worker.pid, signal.SIGINT)
    worker.wait(60)
    assert instance.all_logs(waiting, dg.DagsterEventType.STEP_SUCCESS)
    assert not instance.get_run_by_id(waiting).is_finished
