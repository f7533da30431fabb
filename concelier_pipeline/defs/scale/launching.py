"""Launches a run that this process coordinates, and whose steps run on Celery's workers."""

from pathlib import Path
from typing import Any

import dagster as dg

from concelier_pipeline.defs.scale.broker import celery_app
from concelier_pipeline.model.errors import ConcelierError, UsageError
from concelier_pipeline.settings import SETTINGS_FILE, Settings

_PING_SECONDS = 10
# These paths mean something different in each process, so a worker would not read what the user meant.
_OWN_STREAMS = ("/dev/stdin", "/dev/fd/", "/proc/")


def require_workers(settings: Settings, config: dict[str, Any]) -> None:
    """Raises an error if no worker answers, or if the run's input cannot be passed to a worker."""
    for path in config.get("observations", {}).get("paths", ()):
        if path.startswith(_OWN_STREAMS) or Path(path).is_fifo():
            raise UsageError(f"workers cannot read {path}, which is a stream. Save it to a file that they share.")
    if any("=" in name for name in config.get("feeds", {}).get("names", ())):
        raise UsageError(f"a feed's address is not sent to workers. List the feed in {SETTINGS_FILE}.")
    if not celery_app(settings).control.ping(timeout=_PING_SECONDS, limit=1):
        raise ConcelierError("no Celery worker answers. Start one with `concelier worker`.")


def execute_on_workers(
    instance: dg.DagsterInstance, job: str, run_config: dict[str, Any], tags: dict[str, str]
) -> dg.JobExecutionResult:
    recipe = dg.build_reconstructable_job("concelier_pipeline.definitions", "job_named", (job,))
    return dg.execute_job(recipe, instance, run_config=run_config, tags=tags)
