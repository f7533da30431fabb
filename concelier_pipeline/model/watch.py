"""Defines what is stored about a watched product's findings."""

from typing import Literal

from msgspec import Struct

from concelier_pipeline.model.shapes import Band, Time
from concelier_pipeline.model.vex import VexStatus

Why = Literal["sbom", "advisory", "kev", "decision", "correction", "vex", "expiry", "coverage", "unwatched"]
# The `reason` of an unchecked ecosystem that lacks nothing but a recent fetch.
STALE_SHORTFALL = "a feed that bears on it is past its age limit"


class WatchedFinding(Struct, frozen=True, gc=False):
    """Describes one flaw in one component.

    If `advisory_id` is None, it instead describes an ecosystem that the tenant covers less well than it once did.
    """

    purl: str
    advisory_id: str | None
    verdict: Literal["affected", "disputed", "unknown", "unchecked"]
    title: str | None = None
    band: Band = None
    known_exploited: bool = False
    fixed_in: tuple[str, ...] = ()
    # The ids of the records that name the package.
    records: tuple[str, ...] = ()
    decisions: tuple[int, ...] = ()
    suppressed_by: Literal["correction", "decision", "vex", "packaging"] | None = None
    # The author, reason and expiry of whatever suppresses the finding. For an unchecked ecosystem, `reason` says why
    # the ecosystem is unchecked.
    author: str | None = None
    reason: str | None = None
    expires_at: Time = None
    # If VEX suppresses the finding: the statement's status. It is `affected` for an accepted risk.
    vex_status: VexStatus | None = None
    # If the finding is open although someone had judged it: why that judgment no longer applies.
    reopened_because: str | None = None
    # True if a version is known that fixes the flaw. A record may name only the last affected version, and no fix.
    fixable: bool = False

    @property
    def gist(self) -> tuple[object, ...]:
        """Returns the fields whose change is worth an event."""
        is_only_stale = self.reason == STALE_SHORTFALL
        return self.advisory_id, self.verdict, self.band, self.known_exploited, self.fixed_in, is_only_stale


class WatchSummary(Struct):
    checked: int = 0
    # The number of components that were not checked, by reason.
    unchecked: dict[str, int] = {}
    # The present level of coverage of each ecosystem and release, and the best level that it has ever had.
    coverage: dict[str, int] = {}
    best_coverage: dict[str, int] = {}
    has_vex: bool = False
    # The run that first matched the watch. A message sums up the findings that this run opened, and does not list them.
    first_run: str = ""
    # True if that run opened no finding. No event then tells of the watch, so its message is derived from this flag.
    began_without_findings: bool = False


class FindingsProgress(Struct):
    """Records, for each input that findings depend on, how far the findings stage has taken it into account."""

    linkset_events: int = 0
    revision: int = 0
    decisions: int = 0
    watches: int = 0
    coverage: str = ""
    # For each ecosystem, a hash of the unread input that concerns that ecosystem.
    unread: dict[str, str] = {}
    # The `READER_VERSION` and the `RULES_VERSION` with which the findings were made.
    code: tuple[int, int] = (0, 0)
