"""Replaces the published day of EPSS scores with the waiting day. This touches no linkset, and emits no event."""

from msgspec.structs import replace

from concelier_pipeline.model.times import now
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.epss import EPSS_KEY, EpssState, delete_scores
from concelier_pipeline.store.state import editing_document


class Scored(Report):
    # The date, model and number of scores of the day that readers now see.
    date: str | None = None
    model: str | None = None
    scores: int = 0
    replaced: bool = False


def publish_epss(run: Run) -> Scored:
    with run.lease(), editing_document(run.store, EPSS_KEY, EpssState) as state:
        if waiting := state.waiting:
            if state.current:
                delete_scores(run.store, state.current)
            state.current, state.waiting = replace(waiting, published_at=now(), run_id=run.id), None
    day = state.current
    return Scored(day.date, day.model, day.count, replaced=bool(waiting)) if day else Scored()
