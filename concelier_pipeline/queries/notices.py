"""Warns that an answer may lack records that the tenant has ingested but not yet published."""

from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.state import TenantState


def notices_about(catalog: Catalog, state: TenantState, of_linksets: bool = True) -> tuple[str, ...]:
    """Returns the warnings for an answer. `of_linksets` says that the answer is made from linksets.

    Observations show as soon as they are ingested, so only an answer from linksets can be waiting for a run.
    """
    run = f"`concelier run --tenant {catalog.store.tenant}`"
    notices = []
    if of_linksets and catalog.is_latest and state.published_through < state.revisions:
        waiting = state.revisions - state.published_through
        notices.append(f"Changed records that this answer lacks: {waiting:,}. {run} publishes them.")
    return tuple(notices)
