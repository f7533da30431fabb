"""What Dagster's UI shows for each check. The tests ask Dagster's GraphQL API for the fields that the UI asks for."""

import dagster as dg
import pytest
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster_graphql.test.utils import execute_dagster_graphql
from msgspec.structs import replace

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs.checks import gate as checks
from concelier_pipeline.defs.checks.feeds import freshness_sensor
from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import Concelier
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.state import editing_state
from concelier_pipeline.store.tables import CACHE, LINKSETS
from concelier_pipeline_tests.support.dagster_runs import execute_all
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv

pytestmark = pytest.mark.filterwarnings("ignore:Property `ScheduleDefinition.environment_vars`")

CUT = InputFile("cut.json", b"{")
REJECTIONS = ("observations", "no_open_rejections")
# The UI's AssetCheckPartitionHealthQuery, with the field that its AssetChecksQuery shows as the check's result.
CHECK = """query ($assetKey: AssetKeyInput!, $checkName: String!) {
    assetNodeOrError(assetKey: $assetKey) { ... on AssetNode { assetCheckOrError(checkName: $checkName) {
        ... on AssetCheck {
            executionForLatestMaterialization { status }
            partitionKeysByDimension { partitionKeys }
            partitionStatuses { ... on AssetCheckDefaultPartitionStatuses {
                succeededPartitions failedPartitions inProgressPartitions skippedPartitions executionFailedPartitions
            } }
        }
    } } }
}"""


@pytest.fixture
def shown(instance):
    """Gives a function that returns a check's overall result, and its status by tenant."""
    origin = InProcessCodeLocationOrigin(LoadableTargetOrigin(module_name="concelier_pipeline.definitions"))
    with WorkspaceProcessContext(instance, InProcessWorkspaceLoadTarget(origin)) as workspace:

        def ask(asset, name):
            variables = {"assetKey": {"path": [asset]}, "checkName": name}
            with workspace.create_request_context() as request:
                answer = execute_dagster_graphql(request, CHECK, variables)
            check = answer.data["assetNodeOrError"]["assetCheckOrError"]
            statuses = dict.fromkeys(check["partitionKeysByDimension"][0]["partitionKeys"], "missing")
            for field, tenants in check["partitionStatuses"].items():
                statuses |= dict.fromkeys(tenants, field.removesuffix("Partitions"))
            return (check["executionForLatestMaterialization"] or {}).get("status"), statuses

        yield ask


@pytest.fixture
def acme(embedded):
    """A second tenant. "Execute all" checks it before the default tenant."""
    other = Pipeline(embedded.settings, "acme")
    for tenant in (embedded, other):
        tenant.run(osv("GO-1", cve(1)))
    return other


def test_a_failure_shows_until_that_tenants_next_check(acme, instance, run_job, shown):
    one_fails = ("FAILED", {"acme": "failed", "default": "succeeded"})
    acme.run(CUT)
    run_job("ingest", "acme")
    run_job("ingest", "default")
    assert shown(*REJECTIONS) == one_fails
    execute_all(instance, "observations")
    assert shown(*REJECTIONS) == one_fails
    assert shown("observations", "events_complete") == ("SUCCEEDED", {"acme": "succeeded", "default": "succeeded"})
    run_job("ingest", "acme", dismiss=["cut.json"])
    assert shown(*REJECTIONS) == ("SUCCEEDED", {"acme": "succeeded", "default": "succeeded"})


def test_a_tenant_that_fails_determinism_shows_as_failed(acme, run_job, shown):
    run_job("pipeline", "acme")
    with acme.store() as store:
        store.put(LINKSETS, [replace(get_one(store, LINKSETS, cve(1)), body=b"damaged")])
    assert not run_job("pipeline", "acme").success
    assert run_job("pipeline", "default").success
    assert shown("linksets", "determinism") == ("FAILED", {"acme": "failed", "default": "succeeded"})


def test_a_check_that_stops_a_later_asset_shows_as_failed(embedded, instance, run_job, shown):
    embedded.run(osv("GO-1", cve(1)))
    run_job("pipeline")
    with embedded.store() as store:
        store.put(CACHE, [replace(entry, document=b"{}") for entry in store.find(CACHE)])
        with editing_state(store) as state:
            del state.passed["cache_agrees"]
    job, alone = defs.resolve_implicit_global_asset_job_def(), [dg.AssetKey("emitted_events")]
    result = job.execute_in_process(None, instance, "default", raise_on_error=False, asset_selection=alone)
    assert not result.success
    assert shown("linkset_cache", "cache_agrees") == ("FAILED", {"default": "failed"})


def test_a_runs_result_is_not_hidden_by_a_check_that_was_launched_during_it(
    embedded, instance, run_job, shown, monkeypatch
):
    embedded.run(osv("GO-1"))
    count = checks.count_open_rejections

    def pass_elsewhere_then_fail(store):
        monkeypatch.setattr(checks, "count_open_rejections", count)
        execute_all(instance, "observations")
        embedded.run(CUT)
        return count(store)

    monkeypatch.setattr(checks, "count_open_rejections", pass_elsewhere_then_fail)
    assert run_job("ingest").success
    assert shown(*REJECTIONS) == ("FAILED", {"default": "failed"})


def test_a_tenant_that_cannot_be_checked_fails_and_the_others_are_checked(acme, instance, run_job, shown, home):
    run_job("ingest", "acme")
    (home / "tenants/acme.sqlite").write_bytes(b"no database" * 100)
    execute_all(instance, "observations")
    assert shown(*REJECTIONS) == ("FAILED", {"acme": "failed", "default": "succeeded"})


def test_the_freshness_sensors_results_show(acme, instance, shown, home):
    cursor = None

    def tick(*tenants_with_a_stale_feed):
        nonlocal cursor
        listed = (f'[tenants.{tenant}]\nfeeds = ["kev"]\n' for tenant in tenants_with_a_stale_feed)
        (home / "concelier.toml").write_text("".join(listed))
        with dg.build_sensor_context(instance, cursor=cursor, resources={"concelier": Concelier()}) as context:
            cursor = freshness_sensor(Names())(context).cursor
        return shown("feeds", "feeds_fresh")

    instance.add_dynamic_partitions("tenant", ["acme", "default"])
    tick()
    assert tick("acme", "default") == ("FAILED", {"acme": "failed", "default": "failed"})
    assert tick("acme") == ("FAILED", {"acme": "failed", "default": "succeeded"})
    assert tick() == ("SUCCEEDED", {"acme": "succeeded", "default": "succeeded"})
    assert tick("default") == ("FAILED", {"acme": "succeeded", "default": "failed"})
