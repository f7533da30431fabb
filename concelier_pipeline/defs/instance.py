"""The product's own Dagster instance, in the home folder."""

import os
from importlib.resources import files
from pathlib import Path

import dagster as dg
from filelock import FileLock

from concelier_pipeline.settings import Settings

# Capturing a step's output would take the terminal away from the progress bar.
_NO_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def dagster_home(settings: Settings) -> Path:
    return settings.home / "dagster"


def open_instance(settings: Settings) -> dg.DagsterInstance:
    folder = dagster_home(settings)
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    # Two first runs at once would both create Dagster's tables.
    with FileLock(folder / "setup.lock"):
        config = folder / "dagster.yaml"
        if not config.exists():
            draft = config.with_suffix(".draft")
            draft.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
            draft.replace(config)
        return dg.DagsterInstance.local_temp(str(folder), overrides=_NO_CAPTURE)
