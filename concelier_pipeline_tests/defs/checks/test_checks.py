"""What the UI's checks say, and launches that the UI allows but that name no tenant or the wrong input."""

import multiprocessing

import dagster as dg
import pytest

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs.checks.feeds import freshness_sensor
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.dagster_runs import execute_all
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv, write


def checks(result):
    return {one.check_name: one for one in result.get_asset_check_evaluations()}


def failure(result):
    [event] = [event for event in result.all_events if event.is_step_failure]
    return event.step_failure_data.user_failure_data.description


def test_an_open_rejection_warns_at_every_run_until_it_is_dismissed(embedded, run_job, instance):
    embedded.run(osv("GO-1"), InputFile("cut.json", b'{"id": '))
    for _ in range(2):
        result = run_job("pipeline")
        warning = checks(result)["no_open_rejections"]
        assert (result.success, warning.passed, warning.severity) == (True, False, dg.AssetCheckSeverity.WARN)
        assert "`cut.json`: `not valid JSON" in warning.description
    assert checks(run_job("ingest", dismiss=["cut.json"]))["no_open_rejections"].passed


def test_checks_say_how_much_they_looked_at(embedded, run_job):
    embedded.run([osv(f"GO-{n}", cve(n)) for n in range(1100)])
    said = {name: one.description for name, one in checks(run_job("pipeline")).items()}
    assert said["determinism"] == said["conflict_reason_codes"] == "Checked 50 of 1,100 linksets (a sample)."
    assert checks(run_job("rebuild"))["events_complete"].description == "Checked all 1,100 events."


def test_checks_with_no_partition_run_on_every_tenant(embedded, instance, run_job):
    embedded.run(osv("GO-1"))
    run_job("pipeline")
    Pipeline(embedded.settings, "acme").run(InputFile("cut.json", b"{"))
    result = execute_all(instance)
    verdicts = {(one.check_name, one.partition): one.passed for one in result.get_asset_check_evaluations()}
    assert {key for key, passed in verdicts.items() if not passed} == {("no_open_rejections", "acme")}
    assert verdicts["determinism", "acme"] == verdicts["determinism", "default"] is True


@pytest.mark.parametrize("selection", [None, ["linksets"]])
def test_an_asset_with_no_partition_asks_for_one(instance, selection):
    concelier("run", "--demo")
    keys = selection and list(map(dg.AssetKey, selection))
    job = defs.resolve_implicit_global_asset_job_def() if keys else defs.resolve_job_def("pipeline")
    result = job.execute_in_process(instance=instance, raise_on_error=False, asset_selection=keys)
    assert not result.success
    assert any("choose a partition" in str(event.event_specific_data) for event in result.all_events)


def test_the_inbox_job_refuses_paths(run_job, tmp_path):
    assert "For paths, use `pipeline`" in failure(run_job("inbox", paths=[str(write(tmp_path / "in", osv("GO-1")))]))


def test_a_tenant_without_feeds_has_no_missing_upstream(instance, home):
    (home / "concelier.toml").write_text('[tenants.fed]\nfeeds = ["kev"]')
    concelier("run", "--demo")
    assert instance.get_materialized_partitions(dg.AssetKey("feeds")) == {"default"}
    instance.add_dynamic_partitions("tenant", ["added", "fed"])
    freshness_sensor(Names())(dg.build_sensor_context(instance, resources={"concelier": Concelier()}))
    assert instance.get_materialized_partitions(dg.AssetKey("feeds")) == {"default", "added"}


def large_run(instance, tmp_path):
    folder = write(tmp_path / "in", *(osv(f"GO-{n}") for n in range(4100)))
    instance.add_dynamic_partitions("tenant", ["default"])
    return {"ops": {"observations": {"config": {"paths": [str(folder)]}}}}


def test_no_worker_outlives_its_step(instance, tmp_path, monkeypatch):
    monkeypatch.setenv("CONCELIER_WORKERS", "2")
    before = set(multiprocessing.active_children())
    defs.resolve_job_def("ingest").execute_in_process(large_run(instance, tmp_path), instance, partition_key="default")
    assert set(multiprocessing.active_children()) <= before


def in_processes():
    return defs.resolve_job_def("ingest").with_executor_def(dg.multiprocess_executor)


def test_a_large_run_ends_under_the_multiprocess_executor(instance, embedded, tmp_path, monkeypatch):
    monkeypatch.setenv("CONCELIER_WORKERS", "2")
    config, tags = large_run(instance, tmp_path), {"dagster/partition": "default"}
    with dg.execute_job(dg.reconstructable(in_processes), instance, run_config=config, tags=tags) as result:
        assert result.success
    assert embedded.state().revisions == 4100
