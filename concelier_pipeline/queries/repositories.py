"""Tells which git repositories a tenant has read, and how far."""

from datetime import datetime, timedelta

import msgspec

from concelier_pipeline.model.backfill import RepositoryHistory
from concelier_pipeline.store.protocol import Compare, Store
from concelier_pipeline.store.state import REPOSITORY_LOG_PREFIX, REPOSITORY_PREFIX, TenantState, load_documents
from concelier_pipeline.store.tables import DOCUMENTS


def repositories(store: Store) -> dict[str, RepositoryHistory]:
    """Returns each repository's history by the name of its feed, such as `git:pypa`."""
    return load_documents(store, REPOSITORY_PREFIX, RepositoryHistory)


def repositories_at(store: Store, at: str) -> dict[str, RepositoryHistory]:
    """Returns how far each repository had been read at a time. One that had not yet been read is left out."""
    found = {}
    for feed in repositories(store):
        start = f"{REPOSITORY_LOG_PREFIX}{feed}\t"
        for row in store.find(
            DOCUMENTS, Compare("key", ">", start), Compare("key", "<=", start + at), order=["-key"], limit=1
        ):
            found[feed] = msgspec.json.decode(row.value, type=RepositoryHistory)
    return found


def unfinished_backfill(state: TenantState, tenant: str) -> str | None:
    """Says how far a backfill has come and how to continue it, unless it has reached the present."""
    if not state.backfill_through:
        return None
    # After `--until DAY`, this time is the midnight at which DAY ends.
    just_before = datetime.fromisoformat(state.backfill_through) - timedelta(microseconds=1)
    day = max(just_before.date().isoformat(), state.backfill_at[:10])
    return (
        f"A backfill has stopped at {day}, or is still running, so its repositories are out of date. "
        f"`concelier backfill --tenant {tenant}` continues it."
    )
