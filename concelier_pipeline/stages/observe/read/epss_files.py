"""Handles the EPSS files among a run's input. The newest complete file is kept for the `epss` asset."""

from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.epss import EpssDay
from concelier_pipeline.model.times import latest_sane_date
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.store.epss import EPSS_KEY, EpssState, HeldDay, delete_scores, every_score, write_scores
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import Intake, editing_document

# From one day to the next, a few CVEs lose their score because they are rejected.
_FEW = 20
_MOST_LOST_SHARE = 0.02


def offer_epss_day(store: Store, intake: Intake, name: str, day: EpssDay, report: Observed) -> str | None:
    """Stores the day's scores, unless they are outdated or already held. Returns a cause if the file is rejected."""
    if day.date > latest_sane_date(intake.began_at):
        return f"EPSS file: its day, {day.date}, is in the future"
    offered = HeldDay(day.date, day.model, len(day.scores), sha256_hex(canonical_json(day))[:16])
    with editing_document(store, EPSS_KEY, EpssState) as state:
        newest = state.waiting or state.current
        if newest and newest.date > day.date:
            report.warn([f"{name}: EPSS of {day.date} is older than that of {newest.date}, so it replaces nothing"])
        elif not newest or newest.hash != offered.hash:
            if newest and not intake.allow_removals and (cause := _truncation_cause(store, newest, day)):
                return cause
            if state.waiting:
                delete_scores(store, state.waiting)
            write_scores(store, offered, day.scores)
            state.waiting = None if state.current and state.current.hash == offered.hash else offered
    return None


def _truncation_cause(store: Store, held: HeldDay, day: EpssDay) -> str | None:
    """Returns a cause if the file seems to be truncated, judging by the CVEs that the held day has and this day lacks.

    A file that is cut at a line's end still parses. The file is sorted by CVE, so it then lacks the last CVEs.
    """
    lost = [cve for cve, _ in every_score(store, held) if cve not in day.scores]
    last = max(day.scores)
    if sum(cve > last for cve in lost) > _FEW or len(lost) > max(_FEW, held.count * _MOST_LOST_SHARE):
        return (
            f"EPSS file: it seems to be cut short, since it lacks {len(lost):,} of the {held.count:,} CVEs that were "
            f"scored on {held.date}. If it is whole, run again with --allow-removals"
        )
    return None
