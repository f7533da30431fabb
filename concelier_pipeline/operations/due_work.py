"""Tells whether a tenant needs a run, from its small rows of state alone."""

from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.stages.link.build import needs_everything
from concelier_pipeline.store.epss import EpssState
from concelier_pipeline.store.state import TenantState


def why_a_run_is_due(state: TenantState, policy: Policy, epss: EpssState) -> str | None:
    """Returns why a run is due, or None. It compares the store with what was last published.

    Revisions only count up, so a change A → B → A between two calls is noticed although the hashes are the same.
    """
    released = tuple(state.released.get(event_type, 0) for event_type in EVENT_TYPES)
    reasons = {
        "observations changed": state.revisions > state.published_through,
        # An intake that is not sealed is discarded, not finished.
        "input is half applied": state.intake and state.intake.sealed,
        "the reader changed": state.reader_version != READER_VERSION,
        "the policy or the rules changed": needs_everything(state, policy),
        "a check is failing": state.failing,
        "a build is unpublished": state.building or state.build != state.published_build,
        "the cache is not filled": state.cached_through < state.linkset_events,
        "events are unreleased": released != (state.published_through, state.linkset_events, state.finding_events),
        "coverage changed": state.coverage_changed,
        "a day of EPSS is waiting": epss.waiting,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
