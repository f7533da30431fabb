"""The asset `backfill`, and the manual's monthly asset that depends on it."""

import dagster as dg
import pytest

from concelier_pipeline.defs import Concelier, build_definitions
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.records import osv
from concelier_pipeline_tests.test_manual import blocks


@pytest.fixture
def definitions(home, tmp_path):
    repository = Repository(tmp_path / "ours")
    for number, day in enumerate(["2025-03-01", "2025-03-31", "2025-04-01", "2025-05-01"]):
        repository.commit(day, {f"{number}.json": osv(f"GHSA-{number}")})
    home.mkdir(exist_ok=True)
    (home / "concelier.toml").write_text(f'[tenants.default]\nbackfill = ["ours={repository}"]\n')
    names = {"dg": dg, "Concelier": Concelier}
    exec(blocks("dagster.md", "python")[1], names)
    return dg.Definitions.merge(build_definitions(automation=False), dg.Definitions(assets=[names["flaws_by_month"]]))


def backfill(definitions, instance, first, last, **config):
    tags = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
    job = definitions.resolve_job_def("backfill_days")
    return job.execute_in_process({"ops": {"backfill": {"config": config}}}, instance, tags=tags, raise_on_error=False)


def test_one_run_covers_many_days_and_a_monthly_asset_reads_them(definitions, instance, embedded):
    assert backfill(definitions, instance, "2025-03-30", "2025-04-30").success
    assert len(instance.get_materialized_partitions(dg.AssetKey("backfill"))) == 32
    assert len(embedded.members()) == 3

    key = dg.AssetKey("flaws_by_month")
    job = definitions.resolve_implicit_job_def_def_for_assets([key]).get_subset(asset_selection={key})
    runs = (job.execute_in_process(partition_key=month) for month in ("2025-03-01", "2025-04-01"))
    assert [run.output_for_node("flaws_by_month") for run in runs] == [2, 3]
    assert definitions.resolve_assets_def(key).dependency_keys == {dg.AssetKey("backfill")}


def test_a_runs_config_takes_no_address(definitions, instance):
    failed = backfill(definitions, instance, "2025-03-01", "2025-03-01", repositories=["ours=https://git.example/x"])
    assert "holds no address" in failed.failure_data_for_node("backfill").user_failure_data.description
