"""Why an answer may lack what the tenant has been given."""

from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.state import TenantState


def notices_about(catalog: Catalog, state: TenantState, of_linksets: bool = True) -> tuple[str, ...]:
    """Observations show as soon as they are ingested, so only answers `of_linksets` wait for a run."""
    run = f"`concelier run --tenant {catalog.store.tenant}`"
    notices = []
    if of_linksets and catalog.is_latest and state.published_through < state.revisions:
        waiting = state.revisions - state.published_through
        notices.append(f"Changed records that this answer lacks: {waiting:,}. {run} publishes them.")
    return tuple(notices)
