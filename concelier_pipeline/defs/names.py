"""What our definitions are called in a code location, which may give them a prefix."""

import re
from typing import NamedTuple

import dagster as dg

GROUP = "concelier"
# In the order of the pipeline.
ASSETS = ("feeds", "observations", "linksets", "linkset_cache", "emitted_events")


class Names(NamedTuple):
    prefix: tuple[str, ...] = ()

    def asset(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, name])

    def of(self, name: str) -> str:
        """For a job, an op, a sensor or a schedule."""
        return re.sub(r"\W", "_", "_".join([*self.prefix, name]))
