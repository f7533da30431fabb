"""What a tenant still has to do, told from its one row of state."""

from typing import NamedTuple

from concelier_pipeline.formats.reader import READER_VERSION
from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.inbox_folder import ready_drops
from concelier_pipeline.stages.link import needs_everything
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import load_state


class Work(NamedTuple):
    why: str
    # The same for as long as the work is, however many runs fail at it.
    inputs: object


def unpublished_work(settings: Settings, tenant: str) -> Work | None:
    """Compares the store with what was last published, never with what a sensor last saw.

    Revisions only count up, so A → B → A between two looks is noticed although the hashes are as they were.
    """
    with open_store(settings, tenant) as store:
        state = load_state(store)
    if state.restoring:
        raise ConcelierError("a restore has begun and not ended")
    policy = settings.policy(tenant)
    released = state.released.get(OBSERVATION_UPDATED, 0), state.released.get(LINKSET_UPDATED, 0)
    reasons = {
        "observations changed": state.revisions > state.published_through,
        # An intake that is not sealed is discarded, not finished.
        "input is half applied": state.intake and state.intake.sealed,
        "the reader changed": state.reader_version != READER_VERSION,
        "the policy or the rules changed": needs_everything(state, policy),
        "a check is failing": state.failing,
        "a build is unpublished": state.building or state.build != state.published_build,
        "events are unreleased": released != (state.published_through, state.linkset_events),
    }
    why = next((reason for reason, holds in reasons.items() if holds), None)
    return Work(why, (state.revisions, state.observation_sum, policy, READER_VERSION, RULES_VERSION)) if why else None


def inbox_work(settings: Settings, tenant: str) -> Work | None:
    drops = ready_drops(settings, tenant)
    return Work("files are in the inbox", [(bytes(drop.path), drop.version) for drop in drops]) if drops else None
