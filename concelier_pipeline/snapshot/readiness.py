"""Tells whether a tenant can be read as a whole.

It may not be readable, because linksets are published in batches, and a run can be killed between two batches.
"""

from concelier_pipeline.model.errors import NotReadyError
from concelier_pipeline.store.protocol import Store, get_one
from concelier_pipeline.store.state import TenantState
from concelier_pipeline.store.tables import PUBLICATIONS, PublicationRow


def require_restored(store: Store, state: TenantState) -> None:
    if state.restoring:
        raise NotReadyError(
            f"a restore into tenant {store.tenant!r} is unfinished, or it is being deleted. "
            "If that was stopped, run `concelier restore` or `concelier tenant delete` again."
        )


def require_first_run_finished(store: Store, state: TenantState) -> None:
    require_restored(store, state)
    if not state.published_through and (state.linked_through or (state.intake and state.intake.sealed)):
        raise NotReadyError(
            f"the first run of tenant {store.tenant!r} has not finished, so its data is incomplete. "
            f"If it was stopped, `concelier run --tenant {store.tenant}` finishes it."
        )


def last_whole_publication(store: Store, state: TenantState) -> PublicationRow | None:
    """Returns the last complete publication if a run is half way through publishing, and None otherwise.

    Half way through publishing, the stored linksets are partly old and partly new.
    """
    if state.published_build == state.build or not state.published_through:
        return None
    last = get_one(store, PUBLICATIONS, state.publications)
    return last if last and last.linkset_events != state.linkset_events else None
