"""Defines the product's Dagster code location. Another project merges `build_definitions()` into its own instead."""

import dagster as dg

from concelier_pipeline.defs import build_definitions
from concelier_pipeline.defs.build import executor_for
from concelier_pipeline.settings import load_settings

# The default executor is for assets that are launched in the UI outside any job.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=executor_for(load_settings())))


def job_named(name: str) -> dg.JobDefinition:
    """Returns the job of this name. A Celery worker calls this function to find a command's job."""
    return defs.resolve_job_def(name)
