"""Defines a destination of messages, which is one entry of a tenant's `notify` setting."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct

from concelier_pipeline.model.severity import band_reaches
from concelier_pipeline.model.watch import WatchedFinding, WatchSummary

# An Apprise URL, or `$NAME` for the environment variable that holds one.
DestinationUrl = Annotated[str, Meta(pattern=r"^([A-Za-z][A-Za-z0-9]{0,31}:/{2}|\$[A-Z_][A-Z0-9_]*$)")]


class Destination(Struct, frozen=True, forbid_unknown_fields=True):
    url: DestinationUrl
    min_band: Literal["low", "medium", "high", "critical"] | None = None
    # The names of the watches to report on. None means all of them.
    watches: Annotated[tuple[Annotated[str, Meta(pattern=r"^[\w.-]{1,100}$")], ...], Meta(min_length=1)] | None = None

    @property
    def is_variable(self) -> bool:
        return self.url.startswith("$")

    @property
    def service(self) -> str:
        """Returns the part of the entry that is safe to show: the URL's scheme, or the variable's name."""
        return self.url if self.is_variable else self.url.partition("://")[0].lower()

    def secret_url(self) -> str:
        """Returns the Apprise URL. It is empty if the entry names a variable that is not set."""
        return (os.environ.get(self.url[1:], "") if self.is_variable else self.url).strip()

    def follows(self, watch: str) -> bool:
        return self.watches is None or watch in self.watches

    def wants(self, finding: WatchedFinding) -> bool:
        """Tells whether the finding passes `min_band`. An unrated or known-exploited finding always passes."""
        return not self.min_band or finding.known_exploited or band_reaches(finding.band, self.min_band)

    def wants_new_watch(self, name: str, summary: WatchSummary) -> bool:
        """Tells whether to report a new watch although none of its findings passes `min_band`, or it has none.

        A component that was not checked may have a flaw of any band.
        """
        return self.follows(name) and (not self.min_band or bool(summary.unchecked))

    def __repr__(self) -> str:
        # The URL is a credential, and a repr ends up in logs.
        return f"Destination({self.service})"
