"""Another project's assets, downstream of ours."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from concelier_pipeline.defs import TENANTS, Concelier, build_definitions
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.link.build import link
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import STAGED
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, kev, osv, write


def test_the_docs_page_works_as_a_project_of_its_own(tmp_path, monkeypatch):
    page = (CHECKOUT / "docs/how-to/dagster.md").read_text()
    [code, _], [commands] = (re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL) for language in ("python", "sh"))
    (tmp_path / "definitions.py").write_text(code)
    (tmp_path / "history").mkdir()
    (tmp_path / "history/dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "history"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    first, *others = commands.splitlines()
    subprocess.run(["bash", "-c", first], cwd=tmp_path, check=True, capture_output=True)
    # It is not linked yet, so only the run of `linksets` can bring it to the assets downstream.
    Pipeline(Settings(tmp_path / "advisories")).ingest(osv("GHSA-new", cve(77)), kev([77]))
    done = subprocess.run(["bash", "-ec", "\n".join(others)], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "multiprocess executor" in done.stderr) == (0, True), done.stderr[-3000:]

    def stored(name):
        return pickle.loads((tmp_path / "history/storage" / name).read_bytes())

    assert cve(77) in set(stored("exploited_flaws/default").linkset)
    assert list(stored("django_findings/default").verdict) == ["unchecked"]
    assert stored("conflicts_by_tenant/2025-06-01")["default"] > 0


def materialize(defs, instance, *keys, tenant=None, config=None):
    job = defs.resolve_implicit_global_asset_job_def()
    selection = [dg.AssetKey.from_user_string(key) for key in keys]
    return job.execute_in_process(config, instance, tenant, asset_selection=selection, raise_on_error=False)


def test_a_prefix_and_a_home_apply_throughout_and_our_jobs_stay_ours(tmp_path, instance):
    every_tenant = dg.AssetDep(["my-vulns", "linksets"], partition_mapping=dg.AllPartitionMapping())

    @dg.asset(partitions_def=dg.DailyPartitionsDefinition("2025-01-01"), deps=[every_tenant])
    def linksets(): ...

    @dg.asset
    def observations(concelier: Concelier):
        return len(concelier.advisories("acme").observations())

    pipeline = dg.define_asset_job("pipeline", [observations])
    ours = build_definitions(home=tmp_path / "other", key_prefix="my-vulns")
    defs = dg.Definitions.merge(ours, dg.Definitions([linksets, observations], jobs=[pipeline]))
    dg.Definitions.validate_loadable(defs)
    assert (ours.executor, {spec.group_name for spec in ours.resolve_all_asset_specs()}) == (None, {"concelier"})
    assert defs.resolve_job_def("pipeline").executor_def.name != "in_process"
    assert defs.resolve_sensor_def("my_vulns_inbox_sensor").job_name == "my_vulns_inbox"

    instance.add_dynamic_partitions("tenant", ["acme"])
    config = {"ops": {"my_vulns__observations": {"config": {"paths": [str(write(tmp_path / "in", osv("GO-1")))]}}}}
    for job, given in (("my_vulns_pipeline", config), ("my_vulns_replay", None)):
        result = defs.resolve_job_def(job).execute_in_process(given, instance, "acme")
        assert {event.asset_key.path[0] for event in result.get_asset_materialization_events()} == {"my-vulns"}
    assert materialize(defs, instance, "observations").output_for_node("observations") == 1


def test_without_automation_nothing_runs_by_itself():
    defs = build_definitions(automation=False)
    assert (list(defs.sensors or ()), list(defs.schedules or ())) == ([], [])


def test_importing_reads_no_settings(home):
    home.mkdir()
    (home / "concelier.toml").write_text("not toml")
    assert subprocess.run([sys.executable, "-c", "import concelier_pipeline.defs"]).returncode == 0


@dg.asset(partitions_def=TENANTS)
def of_one(linksets: pd.DataFrame):
    return list(zip(linksets.tenant, linksets.linkset, strict=True))


@dg.asset
def of_all(observations: pd.DataFrame):
    return list(zip(observations.tenant, observations.advisory_id, strict=True))


@pytest.fixture
def merged():
    return dg.Definitions.merge(build_definitions(), dg.Definitions([of_one, of_all]))


def test_a_frame_has_its_tenant_or_else_all_of_them(pipeline, merged, instance):
    pipeline.run(osv("GO-1"))
    other = pipeline.another()
    other.run(osv("GO-2"))
    both = materialize(merged, instance, "of_all").output_for_node("of_all")
    assert both == [("default", "GO-1"), (other.tenant, "GO-2")]
    assert materialize(merged, instance, "of_one", tenant="default").output_for_node("of_one") == [("default", "GO-1")]


def test_no_tenant_is_an_error_and_no_empty_frame(merged, instance):
    result = materialize(merged, instance, "of_all")
    assert (result.success, "has no tenant yet" in str(result.all_events)) == (False, True)


@pytest.mark.parametrize(
    ("upstream", "table", "cause"),
    [("linksets", "linksets", "no linksets yet"), ("observations", "scores", "comes with the asset `linksets`")],
)
def test_a_frame_that_would_be_empty_or_out_of_date_is_refused(embedded, instance, upstream, table, cause):
    @dg.asset(ins={"rows": dg.AssetIn(upstream, metadata={"table": table})})
    def mine(rows): ...

    embedded.ingest(osv("GO-1"))
    result = materialize(dg.Definitions.merge(build_definitions(), dg.Definitions([mine])), instance, "mine")
    assert (result.success, cause in str(result.all_events)) == (False, True)


def test_a_failed_check_stops_the_assets_downstream(embedded, merged, instance):
    embedded.ingest(osv("GO-1"), osv("GO-2"))
    with embedded.open() as run:
        link(run)
        run.store.delete(STAGED, OneOf("key", ["GO-1"]))
    instance.add_dynamic_partitions("tenant", ["default"])
    result = materialize(merged, instance, "linksets", "of_one", tenant="default")
    assert (result.success, result.get_asset_materialization_events(), embedded.state().publications) == (False, [], 0)
