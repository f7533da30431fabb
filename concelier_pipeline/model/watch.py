"""What is kept of a watched product's findings."""

from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.shapes import Band, Time

Why = Literal["sbom", "advisory", "kev", "decision", "vex", "expiry", "coverage", "unwatched"]


class WatchedFinding(Struct, frozen=True, gc=False):
    """One flaw in one component. With no flaw, an ecosystem that the tenant covers less well than it did."""

    purl: str
    advisory_id: str | None
    verdict: Literal["affected", "disputed", "unknown", "unchecked"]
    title: str | None = None
    band: Band = None
    known_exploited: bool = False
    fixed_in: tuple[str, ...] = ()
    # The ids of the records that speak of the package.
    records: tuple[str, ...] = ()
    decisions: tuple[int, ...] = ()
    suppressed_by: Literal["decision", "vex", "packaging"] | None = None
    # Of what suppresses it. For an unchecked ecosystem, `reason` is the cause.
    author: str | None = None
    reason: str | None = None
    expires_at: Time = None

    @property
    def gist(self) -> tuple[object, ...]:
        """A change to any of these is worth an event."""
        return self.advisory_id, self.verdict, self.band, self.known_exploited, self.fixed_in


class WatchSummary(Struct):
    checked: int = 0
    # By reason, how many components were not checked.
    unchecked: dict[str, int] = {}
    # By ecosystem and release, how well it is covered, and how well it has ever been.
    coverage: dict[str, int] = {}
    best_coverage: dict[str, int] = {}
    has_vex: bool = False


class FindingsProgress(Struct):
    """How far each thing that findings depend on has been taken into account."""

    linkset_events: int = 0
    revision: int = 0
    decisions: int = 0
    watches: int = 0
    coverage: str = ""
    # By ecosystem, a hash of the unread input that concerns it.
    unread: dict[str, str] = {}
    # The versions of the readers and the rules.
    code: tuple[int, int] = (0, 0)
