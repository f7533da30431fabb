"""The last stage: release the events whose linksets and cache entries are published."""

from collections import Counter

from concelier_pipeline.model.event import LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.stages.checks.gate import BEFORE_RELEASE, require
from concelier_pipeline.stages.reports import Report
from concelier_pipeline.stages.run import Run
from concelier_pipeline.store.protocol import Compare, column_pages
from concelier_pipeline.store.state import added_counts, editing_state, load_state
from concelier_pipeline.store.tables import EVENTS


class Emitted(Report):
    # Observation events: released by this run, and still waiting.
    emitted: int = 0
    pending: int = 0
    linkset_events: int = 0
    by_source: dict[str, int] = {}


def emit(run: Run) -> Emitted:
    store = run.store
    with run.lease():
        require(run, BEFORE_RELEASE)
        state = load_state(store)
        due = (
            Compare("cursor", ">", state.released.get(OBSERVATION_UPDATED, 0)),
            Compare("cursor", "<=", state.published_through),
        )
        due_pages = column_pages(store, EVENTS[OBSERVATION_UPDATED], ("cursor", "source"), *due, size=10_000)
        by_source = Counter(source for page in due_pages for _, source in page)
        with editing_state(store) as state:
            linkset_events = state.linkset_events - state.released.get(LINKSET_UPDATED, 0)
            state.released = {OBSERVATION_UPDATED: state.published_through, LINKSET_UPDATED: state.linkset_events}
            state.released_by_source = added_counts(state.released_by_source, by_source)
    return Emitted(by_source.total(), state.revisions - state.published_through, linkset_events, dict(by_source))
