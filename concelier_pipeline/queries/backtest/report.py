"""Defines the report of a back-test: would we have caught a flaw, and how much earlier with a second source?"""

from typing import Literal

from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.queries.match.report import FindingVerdict, StaleFeed, Unchecked

# What one source says about one version and one flaw:
#   affected   A record calls the version affected.
#   cleared    A record names the package and calls the version safe.
#   unknown    A record names the package, but says nothing of this version or cannot be evaluated.
#   unlisted   The source has a record of the flaw, and that record does not name the package.
#   withdrawn  The source has only withdrawn or rejected records of the flaw.
#   no-record  The source has no record of the flaw.
State = Literal["affected", "cleared", "unknown", "unlisted", "withdrawn", "no-record"]
STATE_WORDS: dict[State, str] = {
    "affected": "affected",
    "cleared": "called it safe",
    "unknown": "gave no verdict",
    "unlisted": "did not name the package",
    "withdrawn": "withdrawn",
    "no-record": "no record",
}


class Period(WritesEveryKey, frozen=True):
    """A time in which one source said the same thing."""

    state: State
    since: str
    # For a source's last period, this is the end of its history, or None if the history runs to the present.
    until: str | None
    # False if the source may have said the same before `since`, as a record in its first commit may have.
    is_dated: bool
    # The ids of the source's records that said so.
    records: tuple[str, ...]


class SourceCalls(WritesEveryKey, frozen=True):
    """Holds what one source said, over time, about one version and one flaw."""

    source: str
    # When the source first called the version affected. None if it never did, or if the date is not known.
    first_affected_at: str | None
    # The source had called the version affected by this time. None only if it never did.
    affected_by: str | None
    # The days between the earliest source's call and this source's call. None if that cannot be told.
    days_later: int | None
    # True if another source's call has no known date, so that the true number of days may be higher.
    is_lower_bound: bool
    # True if the source never called the version affected, although another source did before its history ended.
    missed: bool
    # The periods cover the source's whole history, oldest first.
    periods: tuple[Period, ...]

    @property
    def in_words(self) -> str:
        if not self.affected_by:
            if not (until := self.periods[-1].until):
                return "never"
            had_record = any(period.records for period in self.periods)
            return f"never, up to {until[:10]}" if self.missed or had_record else f"its history ends on {until[:10]}"
        if not self.first_affected_at:
            return f"by {self.affected_by[:10]}, date unknown"
        return self.first_affected_at[:10]

    @property
    def lag_in_words(self) -> str:
        return days_in_words(self.days_later, self.is_lower_bound) if self.days_later else ""

    @property
    def remarks(self) -> list[str]:
        """Describes each period in which the source had a record, or had dropped one, and did not say `affected`."""
        return [
            f"{STATE_WORDS[period.state]} from {period.since[:10]}{'' if period.is_dated else ' or earlier'}"
            + (f" to {period.until[:10]}" if period.until else "")
            for number, period in enumerate(self.periods)
            if period.state != "affected" and (number or period.state != "no-record")
        ]


class FindingPeriod(WritesEveryKey, frozen=True):
    """A time in which `match` gave the same finding, before any decision or VEX statement is applied."""

    # The id that the flaw had at the time.
    advisory_id: str
    verdict: FindingVerdict
    since: str
    until: str | None


class FlawBacktest(WritesEveryKey, frozen=True):
    purl: str
    # The flaw's latest id.
    advisory_id: str
    title: str | None
    # The verdict at the end. None if the flaw is no longer a finding.
    verdict: FindingVerdict | None
    findings: tuple[FindingPeriod, ...]
    # The sources, the earliest first.
    sources: tuple[SourceCalls, ...]

    @property
    def is_called_affected(self) -> bool:
        """Tells whether any source still calls the version affected."""
        return self.verdict in ("affected", "disputed")


class SourceTotals(WritesEveryKey, frozen=True):
    """Sums up how one source did on the flaws for which some source still calls the version affected."""

    source: str
    # The start of the source's history, and its end, which is None if the history runs to the present.
    since: str
    until: str | None
    caught: int
    # How many of the caught flaws have no known date.
    undated: int
    # How many of the caught flaws another source had called affected on an earlier day, and by how many days.
    later: int
    median_days_later: float | None
    is_lower_bound: bool
    missed: int
    # For how many flaws the source called the version safe at some time.
    cleared: int

    @property
    def lag_in_words(self) -> str:
        return days_in_words(self.median_days_later, self.is_lower_bound) if self.median_days_later else ""


class BacktestReport(WritesEveryKey, frozen=True):
    # The flaws that were ever findings. They are sorted by purl, and then by when they first became findings.
    flaws: tuple[FlawBacktest, ...]
    sources: tuple[SourceTotals, ...]
    unchecked: tuple[Unchecked, ...]
    checked: int
    stale_feeds: tuple[StaleFeed, ...]
    notices: tuple[str, ...]


def days_in_words(days: float, is_lower_bound: bool) -> str:
    return f"{'at least ' * is_lower_bound}{days:,g} day{'s' * (days != 1)}"
