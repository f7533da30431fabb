import dagster as dg

from concelier_pipeline.defs.assets import observations
from concelier_pipeline.defs.resources import FULL_TAG, INBOX_TAG

_FROM_OBSERVATIONS = dg.AssetSelection.assets(observations).downstream()

pipeline = dg.define_asset_job(
    "pipeline", _FROM_OBSERVATIONS, description="Reads any input, then links, publishes and emits what changed."
)
ingest = dg.define_asset_job("ingest", [observations], description="Reads input into observations, and no more.")
replay = dg.define_asset_job(
    "replay",
    _FROM_OBSERVATIONS,
    description="Derives observations again from the stored upstream records, then rebuilds linksets and cache.",
    config={"ops": {"observations": {"config": {"replay": True}}}},
    tags={FULL_TAG: "true"},
)
inbox = dg.define_asset_job(
    "inbox",
    _FROM_OBSERVATIONS,
    description="Reads the files in the tenant's inbox, then links, publishes and emits what changed.",
    tags={INBOX_TAG: "true"},
)
rebuild = dg.define_asset_job(
    "rebuild",
    _FROM_OBSERVATIONS,
    description="Builds every linkset again and checks everything. Only what differs is written.",
    tags={FULL_TAG: "true"},
)

JOBS = [pipeline, ingest, replay, inbox, rebuild]
