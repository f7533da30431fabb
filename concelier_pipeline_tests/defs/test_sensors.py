import dagster as dg
import pytest
from msgspec.structs import replace

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs import build_definitions, sensors
from concelier_pipeline.defs import sensors as sensor_work
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.link.build import link
from concelier_pipeline.stages.link.publish import publish
from concelier_pipeline.stages.observe.read.intake import begin_intake, seal_intake
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.sqlite.store import SqliteStore
from concelier_pipeline.store.state import editing_state
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv, write

RESOURCES = {"concelier": Concelier()}
A, B = (osv("GHSA-aaaa", cve(1), vector=vector) for vector in (CRITICAL, MEDIUM))


class Ticker:
    """Evaluates a sensor as the daemon does, and gives the tenants that it asks to run."""

    def __init__(self, name, instance):
        self.sensor, self.instance, self.cursor = defs.resolve_sensor_def(name), instance, None

    def __call__(self):
        with dg.build_sensor_context(
            instance=self.instance,
            instance_ref=self.instance.get_ref(),
            cursor=self.cursor,
            definitions=defs,
            resources=RESOURCES,
        ) as context:
            result = self.sensor.evaluate_tick(context)
        for request in result.dynamic_partitions_requests or []:
            self.instance.add_dynamic_partitions(request.partitions_def_name, request.partition_keys)
        self.cursor, self.message = result.cursor, result.skip_message
        return [request.partition_key for request in result.run_requests]


@pytest.fixture
def tick(instance):
    return Ticker("observation_hash_sensor", instance)


@pytest.fixture
def inbox_tick(instance):
    return Ticker("inbox_sensor", instance)


def test_a_new_tenant_is_registered_and_built(pipeline, tick, instance, run_job):
    pipeline.ingest(A)
    assert tick() == ["default"]
    assert instance.get_dynamic_partitions("tenant") == ["default"]
    assert run_job("pipeline").success
    assert pipeline.members() == {cve(1): {"GHSA-aaaa"}}
    assert (tick(), tick.message) == ([], "Nothing is waiting.")


def test_an_idle_tick_reads_one_row_a_tenant(embedded, tick, monkeypatch):
    embedded.run(A)
    embedded.another().run(B)
    read, select = [], SqliteStore.select

    def counted(store, table, *args, **more):
        rows = select(store, table, *args, **more)
        read.append((table.name, len(rows)))
        return rows

    monkeypatch.setattr(SqliteStore, "select", counted)
    monkeypatch.delattr(SqliteStore, "count")
    assert (tick(), tick.message) == ([], "Nothing is waiting.")
    assert [one for one in read if one[1]] == [("documents", 1)] * 2
    assert {table for table, _ in read} == {"documents", "watches"}


def test_a_return_to_the_same_hashes_between_two_ticks_is_noticed(embedded, tick):
    embedded.run(A)
    assert tick() == []
    before = embedded.state().observation_sum
    embedded.ingest(B)
    embedded.ingest(A)
    assert embedded.state().observation_sum == before
    assert tick() == ["default"]
    assert embedded.run().emitted.emitted == 2


def test_a_change_of_policy_and_its_undoing_each_rebuild(embedded, tick, home, run_job):
    embedded.run(A, osv("PYSEC-1", cve(1)))
    for settings, leader in (("[tenants.default.ranks]\npysec = 0", "pysec"), ("", "ghsa")):
        (home / "concelier.toml").write_text(settings)
        assert tick() == ["default"]
        run_job("pipeline")
        assert embedded.show(cve(1))["source"] == leader
    assert tick() == []


def _another_reader(run):
    with editing_state(run.store) as state:
        state.reader_version += 1


def _sealed_intake(run):
    seal_intake(run, begin_intake(run), Observed())


def _unpublished_rebuild(run):
    link(run)


@pytest.mark.parametrize("leave_work", [_another_reader, _sealed_intake, _unpublished_rebuild])
def test_work_left_is_finished_by_one_run(embedded, tick, leave_work):
    embedded.run(A)
    with embedded.open(full=True) as run:
        leave_work(run)
    assert tick() == ["default"]
    embedded.run()
    assert (tick(), tick.message) == ([], "Nothing is waiting.")


def test_events_that_a_killed_run_did_not_release_are_work(embedded):
    embedded.ingest(A)
    with embedded.open() as run:
        link(run)
        publish(run)
        assert sensor_work.unpublished_work(embedded.settings, "default").why == "the cache is not filled"
        fill_cache(run)
    assert sensor_work.unpublished_work(embedded.settings, "default").why == "events are unreleased"


def test_an_unsealed_intake_is_no_work(embedded, tick):
    embedded.run(A)
    with embedded.open() as run:
        begin_intake(run)
    assert tick() == []


def test_failing_work_is_tried_three_times_and_a_change_starts_afresh(embedded, tick, monkeypatch):
    embedded.ingest(A)
    assert [tick(), tick()] == [["default"], []]
    assert "will be tried again" in tick.message
    monkeypatch.setattr(sensors, "RETRY_DELAYS", (0, 0))
    assert [tick(), tick(), tick(), tick()] == [["default"], ["default"], [], []]
    assert "gave up after 3 runs" in tick.message
    embedded.ingest(B)
    assert tick() == ["default"]


def test_changes_during_a_run_fold_into_one_more(embedded, tick, instance):
    embedded.run(A)
    tags = {"dagster/partition": "default"}
    running = instance.add_run(dg.DagsterRun("pipeline", status=dg.DagsterRunStatus.STARTED, tags=tags))
    for record in (B, osv("GHSA-bbbb")):
        embedded.ingest(record)
        assert tick() == []
    instance.report_run_failed(running)
    assert tick() == ["default"]
    embedded.run()
    assert tick() == []


def test_a_store_that_cannot_be_opened_stops_no_other_tenant(embedded, tick, home):
    embedded.ingest(A)
    (home / "tenants/broken.sqlite").write_bytes(b"no database" * 100)
    assert tick() == ["default"]
    assert tick() == []
    assert "broken: " in tick.message
    assert "not a database" in tick.message


def test_an_inbox_folder_registers_its_tenant_and_a_bad_name_is_reported(inbox, inbox_tick, instance, run_job, home):
    write(inbox.with_name("Not A Tenant"), A)
    assert inbox_tick() == []
    assert "invalid tenant name 'Not A Tenant'" in inbox_tick.message
    assert instance.get_dynamic_partitions("tenant") == ["default"]
    write(inbox.with_name("acme"), A)
    assert inbox_tick() == ["acme"]
    assert run_job("inbox", "acme").success
    assert inbox_tick() == []
    assert [file.stem for file in home.glob("tenants/*.sqlite")] == ["acme"]


def test_a_file_in_the_inbox_of_no_tenant_is_reported_until_it_is_moved(inbox, inbox_tick):
    root = write(inbox.parent, A)
    (root / "mine.rejected.txt").write_text("A person's own file.")
    assert (inbox_tick(), inbox_tick.message.endswith("not in inbox/TENANT/: 00000.json")) == ([], True)
    assert "Move it into a tenant's folder" in (root / "00000.json.rejected.txt").read_text()
    (root / "00000.json").rename(inbox / "00000.json")
    assert inbox_tick() == ["default"]
    assert sorted(path.name for path in root.iterdir()) == ["default", "mine.rejected.txt"]


def test_the_schedule_checks_everything_and_writes_nothing_when_nothing_changed(embedded, instance, run_job):
    embedded.run(*(osv(f"GHSA-{number}") for number in range(1001)))
    Pipeline(embedded.settings, "acme").run(A)
    before = embedded.state()
    schedule = defs.resolve_schedule_def("full_rebuild")
    with dg.build_schedule_context(instance, resources=RESOURCES, repository_def=defs.get_repository_def()) as context:
        assert [request.partition_key for request in schedule.evaluate_tick(context).run_requests] == [
            "acme",
            "default",
        ]
    result = run_job(schedule.job_name)
    checks = [check for check in result.get_asset_check_evaluations() if check.blocking]
    assert len(checks) == 4
    assert all(
        c.passed and c.metadata["looked at"].value.startswith("all ") and c.metadata["checked"].value > 1000
        for c in checks
    )
    rebuilt = {"build": before.build, "published_build": before.published_build, "passed": before.passed}
    assert replace(embedded.state(), **rebuilt) == before


def test_the_cron_is_a_setting(home):
    home.mkdir()
    (home / "concelier.toml").write_text('rebuild_cron = "5 4 * * *"')
    assert build_definitions().resolve_schedule_def("full_rebuild").cron_schedule == "5 4 * * *"
    (home / "concelier.toml").write_text('rebuild_cron = "on Sundays"')
    with pytest.raises(UsageError, match=r"rebuild_cron.*on Sundays"):
        build_definitions()
