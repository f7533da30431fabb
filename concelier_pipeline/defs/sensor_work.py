"""The work that the sensors launch runs for."""

from typing import NamedTuple

from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.operations.due_work import why_a_run_is_due
from concelier_pipeline.queries.watches.progress import has_watches, progress_due, why_findings_are_due
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.stages.observe.inbox_folder import ready_drops
from concelier_pipeline.store.epss import load_epss_state
from concelier_pipeline.store.opening import NotUpgradedError, open_store
from concelier_pipeline.store.state import load_state


class Work(NamedTuple):
    why: str
    # It identifies the work, so that the sensor can count the runs that failed at it.
    inputs: object


def unpublished_work(settings: Settings, tenant: str) -> Work | None:
    try:
        return _work_in_store(settings, tenant)
    except NotUpgradedError:
        return Work("an earlier release wrote the tenant", (READER_VERSION, RULES_VERSION))


def _work_in_store(settings: Settings, tenant: str) -> Work | None:
    with open_store(settings, tenant) as store:
        state, epss, policy = load_state(store), load_epss_state(store), settings.policy(tenant)
        if state.restoring:
            raise ConcelierError("a restore has begun and not ended")
        if not (why := why_a_run_is_due(state, policy, epss) or why_findings_are_due(store, settings)):
            return None
        watched = (progress_due(Present(store), settings), state.finding_events) if has_watches(store) else None
    return Work(
        why, (state.revisions, state.observation_sum, policy, epss.waiting, watched, READER_VERSION, RULES_VERSION)
    )


def inbox_work(settings: Settings, tenant: str) -> Work | None:
    drops = ready_drops(settings, tenant)
    return Work("files are in the inbox", [(bytes(drop.path), drop.version) for drop in drops]) if drops else None
