"""The Dagster definitions. To add them to a project of your own, start from `build_definitions`."""

from concelier_pipeline.defs.backfill import DAYS
from concelier_pipeline.defs.build import build_definitions
from concelier_pipeline.defs.resources import TENANTS, Concelier

__all__ = ["DAYS", "TENANTS", "Concelier", "build_definitions"]
