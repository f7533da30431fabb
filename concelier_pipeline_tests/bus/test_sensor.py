import dagster as dg
import pytest

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs import delivery
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import TENANTS, Concelier
from concelier_pipeline_tests.bus.publisher import Publisher, records
from concelier_pipeline_tests.support.dagster_runs import results_without_run


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions(TENANTS.name, ["default"])
        yield instance


@pytest.fixture
def tick(instance):
    cursors = [None]

    def evaluate():
        with dg.build_sensor_context(instance, cursors[-1], resources={"concelier": Concelier()}) as context:
            result = delivery.flush_sensor(Names()).evaluate_tick(context)
        cursors.append(result.cursor)
        return result

    return evaluate


def test_the_sensor_is_on_and_idle_without_a_broker(tick):
    assert defs.resolve_sensor_def("flush_when_broker_is_back").default_status == dg.DefaultSensorStatus.RUNNING
    assert tick().skip_message == "No broker is set."


def test_an_outage_warns_and_launches_nothing_until_the_broker_takes_events(broker, instance, tick):
    publisher = Publisher()
    publisher.ingest(records(5))
    result = defs.resolve_job_def("pipeline").execute_in_process(instance=instance, partition_key="default")
    (warning,) = (check for check in result.get_asset_check_evaluations() if not check.passed)
    assert (result.success, warning.check_name, warning.severity) == (True, delivery.CHECK, dg.AssetCheckSeverity.WARN)
    assert "10 in the spool" in warning.description

    assert broker.url in tick().skip_message
    broker.start().set_full(True)
    assert [tick().run_requests for _ in range(3)] == [[], [], []]
    broker.set_full(False)
    assert len(tick().run_requests) == 1
    assert defs.resolve_job_def("flush_events").execute_in_process(instance=instance).success
    publisher.assert_delivered_once(broker)

    tick()
    (lifted,) = results_without_run(instance)
    assert (lifted.asset_check_key, lifted.partition, lifted.passed) == (warning.asset_check_key, "default", True)
    assert (tick().skip_message, results_without_run(instance)) == ("No events wait.", [lifted])


def test_the_sensor_leaves_events_to_a_run_or_flush_that_is_under_way(broker, instance, tick):
    publisher = Publisher()
    publisher.run(records(5))
    broker.start()
    with publisher.open() as run, run.lease():
        assert "another run" in tick().skip_message
    instance.add_run(dg.DagsterRun("flush_events", status=dg.DagsterRunStatus.STARTED))
    assert tick().skip_message == "A flush is under way."
    assert broker.events() == []
