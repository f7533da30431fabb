"""What is left of a deleted tenant, and whose runs are pruned."""

import json

import dagster as dg
import pytest
from dagster._core.remote_origin import GrpcServerCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    SensorInstigatorData,
    TickData,
    TickStatus,
)

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs.checks.feeds import freshness_sensor
from concelier_pipeline.defs.instance.pruning import prune_history
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.defs.sensors import inbox_sensor
from concelier_pipeline.operations.tenants import delete_tenant
from concelier_pipeline.settings import Settings
from concelier_pipeline.web.access.token_file import TokenFile
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.dagster_runs import execute_all
from concelier_pipeline_tests.support.records import cve, osv, write
from concelier_pipeline_tests.support.sboms import cyclonedx, saved

GONE = "doomed"


def files_with(home, *words):
    files = (file for file in home.rglob("*") if file.is_file())
    return [file for file in files if any(word.encode() in file.read_bytes() for word in words)]


def foreign_runs(instance):
    """Makes runs of another project, with the names of our job, asset and partition."""

    @dg.asset(partitions_def=dg.StaticPartitionsDefinition([GONE]))
    def tables():
        pass

    theirs = dg.Definitions([tables], jobs=[dg.define_asset_job("pipeline")])
    jobs = theirs.resolve_all_job_defs()
    return {job.execute_in_process(instance=instance, partition_key=GONE).run_id for job in jobs}


def test_nothing_of_a_deleted_tenant_is_left_in_the_home(home, tmp_path, instance):
    kept = concelier_json("run", write(tmp_path / "kept", osv("GHSA-b")), "--tenant", "kept")["runId"]
    sbom = saved(tmp_path / "bom.json", cyclonedx("pkg:npm/widget@1.0.0"))
    concelier("watch", "add", "secret-product", sbom, "--tenant", GONE)
    records = write(tmp_path / "input", osv("GHSA-a", cve(7), package="widget"))
    (records / "secret-rejection.json").write_text('{"id": ')
    concelier("run", records, "--tenant", GONE, status=3)
    execute_all(instance, "observations")
    (home / "concelier.toml").write_text(f'[tenants.{GONE}]\nfeeds = ["kev"]')
    freshness_sensor(Names())(dg.build_sensor_context(instance, resources={"concelier": Concelier()}))
    (home / "concelier.toml").unlink()
    for tenants in ([GONE], [GONE, "kept"]):
        TokenFile(home).create(tenants, "")
    traces = GONE, "secret-", cve(7)
    assert files_with(home / "dagster", "secret-product")

    assert concelier("tenant", "delete", GONE, "--yes").stderr == ""
    assert files_with(home, *traces) == []
    assert [token.tenants for token in TokenFile(home).tokens()] == [("kept",)]
    assert (instance.get_dynamic_partitions("tenant"), instance.get_run_ids()) == (["kept"], [kept])
    assert instance.get_latest_materialization_event(dg.AssetKey("findings")).run_id == kept
    assert "there is no tenant" in concelier("tenant", "delete", GONE, "--yes", status=1).stderr


def test_a_second_delete_finishes_a_killed_one_and_the_inbox_brings_nothing_back(home, instance, run_job):
    run_job("pipeline", GONE)
    write(home / "inbox" / GONE, osv("GHSA-a"))
    delete_tenant(Settings(home), GONE)
    assert "the files of its inbox are now in" in concelier("tenant", "delete", GONE, "--yes").stderr
    assert (instance.get_dynamic_partitions("tenant"), instance.get_run_ids()) == ([], [])
    tick = inbox_sensor(dg.build_sensor_context(instance), Concelier())
    assert (tick.run_requests, tick.dynamic_partitions_requests) == ([], [])
    assert len(list(home.glob("inbox/.deleted-*/*.json"))) == 1


def test_a_sensors_ticks_and_cursor_lose_the_tenant(instance, run_job):
    run_job("ingest", GONE)
    location = GrpcServerCodeLocationOrigin(
        "localhost", socket="unused", location_name="concelier_pipeline.definitions"
    )
    origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(location, "__repository__"), "inbox_sensor")
    data = SensorInstigatorData(cursor=json.dumps({GONE: 1, "kept": 2}))
    state = instance.add_instigator_state(
        InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.RUNNING, data)
    )
    ids = state.instigator_origin_id, state.selector_id
    notes = [f"{GONE}-2: waits", f"kept: waits\n{GONE}: waits"]
    for note in notes:
        tick = TickData(ids[0], "inbox_sensor", InstigatorType.SENSOR, TickStatus.SKIPPED, 1.0, selector_id=ids[1])
        instance.create_tick(tick.with_reason(note))
    concelier("tenant", "delete", GONE, "--yes")
    assert [tick.skip_reason for tick in instance.get_ticks(*ids)] == notes[:1]
    assert json.loads(instance.get_instigator_state(*ids).instigator_data.cursor) == {"kept": 2}


def test_a_waiting_run_is_deleted_and_one_under_way_is_reported(instance, run_job):
    run_job("ingest", GONE)
    job, tags = defs.resolve_job_def("ingest"), {"dagster/partition": GONE}
    instance.create_run_for_job(job, tags=tags)
    started = instance.create_run_for_job(job, tags=tags, status=dg.DagsterRunStatus.STARTED)
    assert "under way" in concelier("tenant", "delete", GONE, "--yes", status=3).stderr
    assert instance.get_run_ids() == [started.run_id]
    instance.report_run_failed(started)
    concelier("tenant", "delete", GONE, "--yes")
    assert instance.get_run_ids() == []


@pytest.mark.parametrize("how", ["delete", "prune"])
def test_another_projects_runs_stay(home, instance, run_job, monkeypatch, how):
    monkeypatch.setattr("concelier_pipeline.defs.instance.own_runs._PAGE_SIZE", 1)
    run_job("pipeline", GONE)
    theirs = foreign_runs(instance)
    run_job("pipeline", GONE)
    execute_all(instance, "observations")
    if how == "delete":
        concelier("tenant", "delete", GONE, "--yes")
    else:
        prune_history(instance, Settings(home, dagster_history_days=1e-9))
    assert set(instance.get_run_ids()) == theirs


def test_a_partition_that_is_no_tenant_name_can_be_deleted(instance, run_job):
    (failure,) = run_job("pipeline", "Team A").get_step_failure_events()
    assert "concelier tenant delete 'Team A'" in failure.step_failure_data.user_failure_data.description
    assert concelier_json("tenant", "delete", "Team A") == {"deleted": "Team A"}
    assert (instance.get_dynamic_partitions("tenant"), instance.get_run_ids()) == ([], [])
    assert "invalid tenant name" in concelier("tenant", "delete", "../Team B", "--yes", status=2).stderr
