"""Gives the names of our definitions within a code location, which may put a prefix before them."""

import re
from typing import NamedTuple

import dagster as dg

GROUP = "concelier"
# Maps each asset to the assets that it depends on.
UPSTREAM_OF = {
    "feeds": (),
    "observations": ("feeds",),
    # EPSS files come in with the other input, all of which `observations` reads.
    "epss": ("observations",),
    "linksets": ("observations",),
    "linkset_cache": ("linksets",),
    "findings": ("linksets",),
    "emitted_events": ("linkset_cache", "findings"),
    "tables": ("linksets", "epss", "findings"),
}
ASSETS = tuple(UPSTREAM_OF)


class Names(NamedTuple):
    prefix: tuple[str, ...] = ()

    def asset(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, name])

    def of(self, name: str) -> str:
        """Returns the prefixed name of a job, an op, a sensor or a schedule."""
        return re.sub(r"\W", "_", "_".join([*self.prefix, name]))
