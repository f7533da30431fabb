"""Defines the asset jobs. Each job lists its assets by name, so that it never selects an asset of another project."""

from typing import Any

import dagster as dg

from concelier_pipeline.defs.names import Names
from concelier_pipeline.defs.resources import FULL_TAG, INBOX_TAG

# `tables` is left out, so that an ordinary run does not spend time writing Parquet files.
_FROM_OBSERVATIONS = ("observations", "epss", "linksets", "linkset_cache", "findings", "emitted_events")


def asset_jobs(names: Names, executor: dg.ExecutorDefinition) -> list[Any]:
    def job(name: str, assets: tuple[str, ...], description: str, **options: Any) -> Any:
        selection = dg.AssetSelection.assets(*map(names.asset, assets))
        return dg.define_asset_job(names.of(name), selection, description=description, executor_def=executor, **options)

    return [
        job("pipeline", _FROM_OBSERVATIONS, "Reads any input, then links, publishes and emits what changed."),
        job(
            "refresh",
            ("feeds", *_FROM_OBSERVATIONS),
            "Fetches the tenant's feeds, then links, publishes and emits what changed.",
        ),
        job("write_tables", ("tables",), "Writes the published tables as Parquet, unless they are unchanged."),
        job("ingest", ("observations",), "Reads input into observations, and no more."),
        job(
            "replay",
            _FROM_OBSERVATIONS,
            "Derives observations again from the stored upstream records, then rebuilds linksets and cache.",
            config={"ops": {names.asset("observations").to_python_identifier(): {"config": {"replay": True}}}},
            tags={FULL_TAG: "true"},
        ),
        job(
            "inbox",
            _FROM_OBSERVATIONS,
            "Reads the files in the tenant's inbox, then links, publishes and emits what changed.",
            tags={INBOX_TAG: "true"},
        ),
        job(
            "rebuild",
            _FROM_OBSERVATIONS,
            "Builds every linkset again and checks everything. Only what differs is written.",
            tags={FULL_TAG: "true"},
        ),
    ]
